// Linear, MatMul and Gemm.
#include "backends/webgpu/steps/gemm.h"

namespace ferrule::webgpu {

StepPtr bind_matmul(const Binding& binding, const Backend& backend) {
  const std::optional<gpu::MatMulShape> shape = gpu::matmul_shape(binding);
  if (!shape) return nullptr;
  const auto& [batch, rows, depth, columns, is_transposed] = *shape;
  const std::optional<Walk> walk =
      Walk::of(batch, {gpu::matrix_strides(binding.input_shape(0), batch),
                       gpu::matrix_strides(binding.input_shape(1), batch)});
  if (!walk) return nullptr;
  Gemm gemm{element_count(batch), rows, depth, columns};

  Kernel& kernel = gemm.loads;
  const std::string indices = kernel.unravel(walk->axes);
  read_quads(kernel, "a", binding, 0, depth % 4 == 0);
  kernel.add(fill(R"(
fn row_of(i: u32, m: u32) -> u32 { $0 return $1 + m * p.depth; }
fn load_a(row: u32, k: u32) -> vec4f { return a4(row, k, p.depth, 1u); }
)",
                  {indices, kernel.offset(walk->axes, walk->views[0])}));
  const Ints strides = is_transposed ? Ints{1, depth} : Ints{columns, 1};
  if (batch.empty() && binding.residences[1].is_constant) {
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
