// Linear, MatMul and Gemm.
#include "backends/cuda/steps/gemm_call.h"

namespace ferrule::cuda {
namespace {

/// The axes before the last `kept`.
Shape batch_axes(const Shape& shape, size_t kept) {
  return Shape(std::span(shape).first(shape.size() - std::min(kept, shape.size())));
}

/// The batch stride of an operand. An operand that is broadcast along only some batch axes has no
/// single stride, so it is expanded first.
std::optional<int64_t> batch_step(const Binding& binding, size_t input, const Shape& batch,
                                  GemmCall& call) {
  const Shape shape = binding.input_shape(input);
  const Shape own = batch_axes(shape, 2);
  const int64_t size = element_count(shape) / element_count(own);
  if (element_count(own) == 1) return 0;
  if (element_count(own) == element_count(batch)) return size;
  Shape expanded = batch;
  expanded.push_back(size);
  Ints strides = broadcast_strides(own, batch);
  for (int64_t& stride : strides) stride *= size;
  strides.push_back(1);
  const std::optional<gpu::Copy> copy =
      gpu::strided_copy(expanded, 0, strides, 0, strides_of(expanded));
  if (!copy || element_count(expanded) > INT32_MAX) return std::nullopt;
  call.rearrange(input, fmt::format("expanded from {} to {}", own, batch), *copy);
  return size;
}

}  // namespace

StepPtr bind_matmul(const Binding& binding, const CudaBackend& backend) {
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
  GemmCall call(binding, backend);
  // With one B for all, the batch is just more rows.
  if (element_count(batch_axes(b, 2)) == 1) {
    return call.bind_matrix(depth, columns, is_transposed ? Ints{depth, 1} : Ints{1, columns});
  }
  const Shape batch = batch_axes(binding.output_shape(), a.size() == 1 ? 1 : 2);
  const std::optional<int64_t> a_step = batch_step(binding, 0, batch, call);
  const std::optional<int64_t> b_step = batch_step(binding, 1, batch, call);
  if (!a_step || !b_step) return nullptr;
  const int64_t count = element_count(batch);
  return call.bind(Gemm{call.arithmetic(), element_count(binding.output_shape()) / columns / count,
                        depth, columns, is_transposed, count, *a_step, *b_step});
}

}  // namespace ferrule::cuda
