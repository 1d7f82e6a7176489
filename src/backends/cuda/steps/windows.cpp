// Convolutions and pools, on NHWC (channels-last) images of one or two dimensions.
#include <algorithm>

#include "backends/cuda/steps/gemm_call.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::cuda {
namespace {

class DepthwiseStep final : public DeviceStep {
 public:
  DepthwiseStep(const Window& window, const Activation& activation)
      : work_{.window = window, .activation = activation} {
    const int64_t taps = int64_t{window.kernel[0]} * window.kernel[1];
    const int64_t channels = window.channels;
    weights_ = {fmt::format("{} taps", taps), DataType::Float32, taps * channels * sizeof(float),
                *gpu::strided_copy({taps, channels}, 0, {1, taps}, 0, {channels, 1})};
    kernel = "depthwise";
  }

  const OperandLayout* layout_of(size_t input) const override {
    return input == 1 ? &weights_ : nullptr;
  }

  void enqueue(const gpu::DeviceLaunch& on_device) const override {
    const KernelLaunch launch(on_device);
    Depthwise work = work_;
    work.x = launch.input(0);
    work.weights = launch.input(1);
    work.bias = launch.input(ops::kBiasInput);
    work.addend = launch.input(ops::kResidualInput);
    work.y = launch.output(0);
    launch.stream.launch(work);
  }

 private:
  Depthwise work_;
  OperandLayout weights_;
};

/// Pads the input in a copy where cuDNN needs it: to equal pads at both ends, and to aligned
/// channels. False if the copy would be too large.
bool pad_for_cudnn(Convolution& conv, GemmCall& call) {
  Window& w = conv.window;
  const Shape from{w.images, w.input[0], w.input[1], w.channels};
  w.channels = conv.aligned_channels();
  Shape to{w.images, 0, 0, w.channels};
  Ints before = filled(4, 0);
  for (int axis = 0; axis < 2; ++axis) {
    const int32_t common = std::min(w.pads_begin[axis], w.pads_end[axis]);
    before[axis + 1] = w.pads_begin[axis] - common;
    to[axis + 1] = w.input[axis] += w.pads_begin[axis] + w.pads_end[axis] - 2 * common;
    w.pads_begin[axis] = w.pads_end[axis] = common;
  }
  if (element_count(to) > INT32_MAX) return false;
  if (to != from) {
    call.rearrange(0, fmt::format("padded from {} by {} to {}", from, before, to),
                   gpu::padding_copy(from, strides_of(from), before, to, 0));
  }
  return true;
}

}  // namespace

StepPtr bind_pool(const Binding& binding) {
  const ir::Attributes& attributes = binding.node.attributes;
  const std::optional<Window> window = gpu::window_of(binding, attributes.integers("kernel_shape"));
  if (!window) return nullptr;
  const Pool pool{.window = *window,
                  .is_max = binding.node.op_type == "MaxPool",
                  .counts_padding = attributes.flag("count_include_pad")};
  return make_unary_step("pool", pool);
}

StepPtr bind_conv(const Binding& binding, const CudaBackend& backend) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (!attributes.flag(ir::kChannelsLastMark)) return nullptr;
  const Shape weights = binding.input_shape(1);
  const std::optional<Window> window = gpu::window_of(binding, std::span(weights).subspan(2));
  if (!window) return nullptr;
  const int64_t filters = weights[0];
  const int64_t depth = weights[1];
  const int64_t groups = attributes.integer("group", 1);
  if (depth == 1 && groups == filters && groups > 1 && binding.residences[1].is_constant) {
    return std::make_unique<DepthwiseStep>(*window, ops::read_activation(attributes));
  }

  GemmCall call(binding, backend);
  if (groups == 1 && gpu::is_pointwise(*window))
    return call.bind_matrix(depth, filters, {depth, 1});
  Convolution conv{call.arithmetic(), *window, static_cast<int32_t>(filters),
                   static_cast<int32_t>(groups)};
  if (!pad_for_cudnn(conv, call)) return nullptr;
  const int64_t taps = element_count(weights) / (filters * depth);
  const Shape ordered{filters, taps, conv.window.channels / groups};
  if (element_count(ordered) > INT32_MAX) return nullptr;
  call.rearrange(
      1, "NHWC, " + to_string(ordered),
      gpu::padding_copy({filters, taps, depth}, {depth * taps, 1, taps}, {0, 0, 0}, ordered, 0));
  return call.bind(conv);
}

}  // namespace ferrule::cuda
