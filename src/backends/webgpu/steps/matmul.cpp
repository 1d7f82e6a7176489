// Linear, MatMul and Gemm.
#include "backends/webgpu/steps/gemm.h"

namespace ferrule::webgpu {
namespace {

/// The axes before the last `kept`.
Shape leading_axes(const Shape& shape, size_t kept) {
  return Shape(std::span(shape).first(shape.size() - std::min(kept, shape.size())));
}

/// The strides that find an operand's matrix for each position of the batch.
Ints matrix_strides(const Shape& shape, const Shape& batch) {
  const Shape own = leading_axes(shape, 2);
  Ints strides = broadcast_strides(own, batch);
  for (int64_t& stride : strides) stride *= element_count(shape) / element_count(own);
  return strides;
}

}  // namespace

StepPtr bind_matmul(const Binding& binding, const Backend& backend) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (binding.rule.type(0) != DataType::Float32 ||
      (binding.node.is("Gemm") && (binding.rule.has(2) || attributes.is_nonzero("transA") ||
                                   attributes.real("alpha", 1) != 1))) {
    return nullptr;
  }
  const Shape a = binding.input_shape(0);
  const Shape b = binding.input_shape(1);
  const int64_t depth = a.back();
  const bool is_transposed = attributes.is_nonzero("transB");
  const int64_t columns = b.size() == 1 ? 1 : is_transposed ? b[0] : b.back();
  // With one B for all, the batch is just more rows.
  const bool has_one_b = element_count(leading_axes(b, 2)) == 1;
  const Shape batch =
      has_one_b ? Shape() : leading_axes(binding.output_shape(), a.size() == 1 ? 1 : 2);
  const std::optional<Walk> walk =
      has_one_b ? Walk::of(batch, {{}, {}})
                : Walk::of(batch, {matrix_strides(a, batch), matrix_strides(b, batch)});
  if (!walk) return nullptr;
  const int64_t batches = element_count(batch);
  Gemm gemm{batches, element_count(binding.output_shape()) / columns / batches, depth, columns};

  Kernel& kernel = gemm.loads;
  const std::string indices = kernel.unravel(walk->axes);
  read_quads(kernel, "a", binding, 0, depth % 4 == 0);
  kernel.add(fill(R"(
fn row_of(i: u32, m: u32) -> u32 { $0 return $1 + m * p.depth; }
fn load_a(row: u32, k: u32) -> vec4f { return a4(row, k, p.depth, 1u); }
)",
                  {indices, kernel.offset(walk->axes, walk->views[0])}));
  const Ints strides = is_transposed ? Ints{1, depth} : Ints{columns, 1};
  if (has_one_b && binding.residences[1].is_constant) {
    load_packed_weights(gemm, {depth, columns}, strides,
                        float_type(backend.precision_of(binding.node)));
  } else {
    read_quads(kernel, "b", binding, 1, !is_transposed && columns % 4 == 0);
    kernel.add(fill(R"(
fn b_start(i: u32) -> u32 { $0 return $1; }
fn load_b(start: u32, k: u32, n: u32) -> vec4f {
  return b4(start + k * $2, n, select(0u, p.columns, k < p.depth), $3);
}
)",
                    {indices, kernel.offset(walk->axes, walk->views[1]), kernel.whole(strides[0]),
                     kernel.whole(strides[1])}));
  }
  return std::make_unique<GemmStep>(binding, std::move(gemm));
}

}  // namespace ferrule::webgpu
