#include "backends/cuda/steps/gemm_call.h"

#include <cmath>

#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::cuda {

GemmCall::GemmCall(const Binding& binding, const CudaBackend& backend)
    : binding_(binding), backend_(backend) {
  const ir::Node& node = binding.node;
  const Precision precision = backend.precision_of(node);
  arithmetic_ = {float_type(precision),
                 precision == Precision::Tf32,
                 binding.rule.has(ops::kBiasInput),
                 binding.rule.has(ops::kResidualInput),
                 node.domain.empty() ? Activation() : ops::read_activation(node.attributes),
                 binding.residences[1].is_constant};
  const Activation& activation = arithmetic_.activation;
  call_.key = fmt::format("{} {:d}{:d}{:d} {} {} {}", to_string(precision), arithmetic_.has_bias,
                          arithmetic_.has_addend, arithmetic_.b_is_constant,
                          static_cast<int>(activation.kind), activation.alpha, activation.beta);
  for (size_t i = 0; i < binding.rule.input_count(); ++i) {
    if (!binding.rule.has(i)) continue;
    rearrange(i, kDenseLayout, gpu::dense_copy(element_count(binding.input_shape(i))));
  }
}

void GemmCall::rearrange(size_t input, std::string name, const gpu::Copy& copy) {
  call_.layouts.at(input) = {std::move(name), arithmetic_.type,
                             copy.axes.count * element_size(arithmetic_.type), copy};
}

StepPtr GemmCall::bind_matrix(int64_t depth, int64_t columns, const Ints& b_strides) {
  const int64_t rows = element_count(binding_.output_shape()) / columns;
  Gemm gemm{arithmetic_, rows, depth, columns, /*b_is_transposed=*/b_strides[1] == 1};
  if (!arithmetic_.b_is_constant) return bind(gemm);

  // Fast tensor-core kernels need aligned rows. Padding costs one more kernel, so only large GEMMs
  // are padded.
  constexpr double kWorthPadding = 1 << 22;
  const int64_t alignment = arithmetic_.row_alignment();
  const Shape aligned{round_up(columns, alignment), round_up(depth, alignment)};
  const bool pads =
      arithmetic_.uses_tensor_cores() &&
      static_cast<double>(rows * depth) * static_cast<double>(columns) >= kWorthPadding &&
      std::max(rows, aligned[0]) * aligned[1] <= INT32_MAX && rows * aligned[0] <= INT32_MAX;
  const Shape stored = pads ? aligned : Shape{columns, depth};
  if (stored[1] != depth) {
    rearrange(0, fmt::format("rows of {} padded to {}", depth, stored[1]),
              gpu::padding_copy({rows, depth}, {depth, 1}, {0, 0}, {rows, stored[1]}, 0));
  }
  // cuBLASLt has the most kernels for the TN layout, where both operands are contiguous along the
  // depth.
  if (!gemm.b_is_transposed || stored != Shape{columns, depth}) {
    rearrange(1, fmt::format("{} columns at {} as {}", columns, Shape(b_strides), stored),
              gpu::padding_copy({columns, depth}, b_strides, {0, 0}, stored, 0));
  }
  gemm.b_is_transposed = true;
  gemm.depth = stored[1];
  if (stored[0] != columns) gemm.padded_columns = stored[0];
  return bind(gemm);
}

StepPtr GemmCall::bind(const Gemm& gemm) {
  return bind(
      gemm,
      fmt::format("gemm {}x{}x{}x{} {:d} {} {} {}", gemm.batch, gemm.rows, gemm.depth, gemm.columns,
                  gemm.b_is_transposed, gemm.a_step, gemm.b_step, gemm.padded_columns),
      Provider::Cublas, Provider::CublasWithRelu);
}

StepPtr GemmCall::bind(const Convolution& conv) {
  const Window& w = conv.window;
  return bind(conv,
              fmt::format("convolution {} by {} to {}, {}",
                          Shape{w.images, w.input[0], w.input[1], w.channels},
                          binding_.input_shape(1), binding_.output_shape(),
                          Shape{w.strides[0], w.strides[1], w.dilations[0], w.dilations[1],
                                w.pads_begin[0], w.pads_begin[1]}),
              Provider::Cudnn, Provider::CudnnWithRelu);
}

StepPtr GemmCall::bind(const Problem& problem, const std::string& key, Provider library,
                       Provider with_relu) {
  const Activation& activation = arithmetic_.activation;
  call_.problem = problem;
  call_.key += " " + key;
  call_.providers = {library, Provider::Own};
  if (arithmetic_.has_bias && activation.kind == Activation::Kind::Clip && activation.alpha == 0 &&
      activation.beta == INFINITY) {
    call_.timed_providers = {with_relu};
  }
  return LibraryStep::make(binding_, backend_, std::move(call_));
}

}  // namespace ferrule::cuda
