// Linear, MatMul and Gemm.
#include "backends/cuda/steps/gemm_call.h"

namespace ferrule::cuda {
namespace {

/// The batch stride of an operand. An operand that is broadcast along only some batch axes has no
/// single stride, so it is expanded first.
std::optional<int64_t> batch_step(const Binding& binding, size_t input, const Shape& batch,
                                  GemmCall& call) {
  const Shape shape = binding.input_shape(input);
  const Shape own = gpu::leading_axes(shape, 2);
  const int64_t size = element_count(shape) / element_count(own);
  if (element_count(own) == 1) return 0;
  if (element_count(own) == element_count(batch)) return size;
  Shape expanded = batch;
  expanded.push_back(size);
  Ints strides = gpu::matrix_strides(shape, batch);
  strides.push_back(1);
  const std::optional<gpu::Copy> copy =
      gpu::strided_copy(expanded, 0, strides, 0, strides_of(expanded));
  if (!copy || element_count(expanded) > INT32_MAX) return std::nullopt;
  call.rearrange(input, fmt::format("expanded from {} to {}", own, batch), *copy);
  return size;
}

}  // namespace

StepPtr bind_matmul(const Binding& binding, const CudaBackend& backend) {
  const std::optional<gpu::MatMulShape> shape = gpu::matmul_shape(binding);
  if (!shape) return nullptr;
  const auto& [batch, rows, depth, columns, is_transposed] = *shape;
  GemmCall call(binding, backend);
  if (batch.empty()) {
    return call.bind_matrix(depth, columns, is_transposed ? Ints{depth, 1} : Ints{1, columns});
  }
  const std::optional<int64_t> a_step = batch_step(binding, 0, batch, call);
  const std::optional<int64_t> b_step = batch_step(binding, 1, batch, call);
  if (!a_step || !b_step) return nullptr;
  return call.bind(Gemm{call.arithmetic(), rows, depth, columns, is_transposed,
                        element_count(batch), *a_step, *b_step});
}

}  // namespace ferrule::cuda
