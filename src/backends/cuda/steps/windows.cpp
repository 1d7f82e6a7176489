// Convolutions and pools, on channels-last images of one or two dimensions.
#include <algorithm>

#include "backends/cuda/steps/gemm_call.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "ops/nn/window.h"

namespace ferrule::cuda {
namespace {

/// Nothing if a position in the padded image would not fit in 32 bits.
std::optional<Window> device_window(const Binding& binding, std::span<const int64_t> kernel) {
  const Shape x = binding.input_shape(0);
  const ops::Window placed = ops::WindowAttributes(binding.node.attributes)
                                 .place(std::span(x).subspan(1, x.size() - 2), kernel);
  Window window{static_cast<int32_t>(x[0]),
                static_cast<int32_t>(x.back()),
                {1, 1},
                {1, 1},
                {1, 1},
                {1, 1},
                {1, 1}};
  for (size_t from = 0; from < placed.rank(); ++from) {
    const int64_t reach = placed.input[from] + placed.pads_begin[from] + placed.pads_end[from] +
                          placed.strides[from] + placed.kernel[from] * placed.dilations[from];
    if (reach > INT32_MAX) return std::nullopt;
    const size_t to = from + 2 - placed.rank();
    window.input[to] = placed.input[from];
    window.output[to] = placed.output[from];
    window.kernel[to] = placed.kernel[from];
    window.strides[to] = placed.strides[from];
    window.dilations[to] = placed.dilations[from];
    window.pads_begin[to] = placed.pads_begin[from];
    window.pads_end[to] = placed.pads_end[from];
  }
  return window;
}

class DepthwiseStep final : public DeviceStep {
 public:
  DepthwiseStep(const Window& window, const Activation& activation)
      : work_{.window = window, .activation = activation} {
    const int64_t taps = int64_t{window.kernel[0]} * window.kernel[1];
    const int64_t channels = window.channels;
    weights_ = {fmt::format("{} taps", taps), DataType::Float32, taps * channels * sizeof(float),
                *strided_copy({taps, channels}, 0, {1, taps}, 0, {channels, 1})};
    kernel = "depthwise";
  }

  const Form* form_of(size_t input) const override { return input == 1 ? &weights_ : nullptr; }

  void enqueue(const DeviceLaunch& launch) const override {
    Depthwise work = work_;
    work.x = launch.inputs[0];
    work.weights = launch.inputs[1];
    work.bias = launch.input(ops::kBiasInput);
    work.addend = launch.input(ops::kResidualInput);
    work.y = launch.outputs[0];
    launch.stream.launch(work);
  }

 private:
  Depthwise work_;
  Form weights_;
};

bool is_pointwise(const Window& w) {
  const auto both_are = [](const int32_t* pair, int value) {
    return pair[0] == value && pair[1] == value;
  };
  return both_are(w.kernel, 1) && both_are(w.strides, 1) && both_are(w.pads_begin, 0) &&
         both_are(w.pads_end, 0);
}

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
                   padding_copy(from, strides_of(from), before, to, 0));
  }
  return true;
}

}  // namespace

StepPtr bind_pool(const Binding& binding, const Gpu& /*gpu*/) {
  const ir::Attributes& attributes = binding.node.attributes;
  const std::optional<Window> window = device_window(binding, attributes.integers("kernel_shape"));
  if (!window) return nullptr;
  const Pool pool{.window = *window,
                  .is_max = binding.node.op_type == "MaxPool",
                  .counts_padding = attributes.flag("count_include_pad")};
  return make_unary_step("pool", pool);
}

StepPtr bind_conv(const Binding& binding, const Gpu& gpu) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (!attributes.flag(ir::kChannelsLastMark)) return nullptr;
  const Shape weights = binding.input_shape(1);
  const std::optional<Window> window = device_window(binding, std::span(weights).subspan(2));
  if (!window) return nullptr;
  const int64_t filters = weights[0];
  const int64_t depth = weights[1];
  const int64_t groups = attributes.integer("group", 1);
  if (depth == 1 && groups == filters && groups > 1 && binding.residences[1].is_constant) {
    return std::make_unique<DepthwiseStep>(*window, ops::read_activation(attributes));
  }

  GemmCall call(binding, gpu);
  if (groups == 1 && is_pointwise(*window)) return call.bind_matrix(depth, filters, {depth, 1});
  Convolution conv{call.arithmetic(), *window, static_cast<int32_t>(filters),
                   static_cast<int32_t>(groups)};
  if (!pad_for_cudnn(conv, call)) return nullptr;
  const int64_t taps = element_count(weights) / (filters * depth);
  const Shape ordered{filters, taps, conv.window.channels / groups};
  if (element_count(ordered) > INT32_MAX) return nullptr;
  call.rearrange(
      1, "channels last, " + to_string(ordered),
      padding_copy({filters, taps, depth}, {depth * taps, 1, taps}, {0, 0, 0}, ordered, 0));
  return call.bind(conv);
}

}  // namespace ferrule::cuda
