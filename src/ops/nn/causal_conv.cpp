// CausalConvWithState, of ONNX and of com.microsoft: a depthwise convolution that carries its
// history from call to call.
#include <algorithm>
#include <cmath>

#include "ops/nn/checks.h"
#include "ops/nn/state_window.h"
#include "ops/nn/window.h"

namespace ferrule::ops {
namespace {

class CausalConvWithState final : public Operator {
 public:
  explicit CausalConvWithState(const Node& node)
      : dilation_(count_attribute(node, "dilation", 1)),
        has_swish_(node.attributes.choice("activation", {"none", "silu", "swish"}) != 0),
        is_channels_last_(node.attributes.flag("channels_last")),
        window_(node) {
    const auto expect_default = [&](const char* name, int64_t usual, int64_t same) {
      const int64_t value = node.attributes.integer(name, usual);
      if (value != usual && value != same) {
        fail(ErrorKind::Unsupported, "{} = {} is not supported", name, value);
      }
    };
    expect_default("ndim", 1, 1);
    expect_default("state_channels_last", -1, is_channels_last_ ? 1 : 0);
    for (const char* name :
         {"state_update_capacity", "state_length", "input_channel_offset", "input_channels"}) {
      expect_default(name, 0, 0);
    }
    if (node.output(2) != nullptr) fail(ErrorKind::Unsupported, "its output 2 is not supported");
  }

  void infer(Inference& rule) const override {
    for (const size_t output : {0, 1}) rule.set_type(output, rule.common_type());
    const Dims& x = is_channels_last_ ? rule.shape(0) : rule.shape(0, 3);
    require(x.size() >= 3, "the input must have a rank of at least 3, but is {}", x);
    rule.set_shape(0, x);
    const Dim channels = is_channels_last_ ? ir::product(x, 2) : x[1];
    expect_shape(rule.shape(1), "the weights", {channels, 1, {}});
    check_kernel_size(rule.shape(1)[2]);
    if (rule.has(2)) expect_shape(rule.shape(2), "the bias", {channels});
    Dims state = x;
    state[time_axis()] = (rule.shape(1)[2] - 1) * dilation_;
    state = window_.shape_of(state);
    if (rule.has(3)) expect_shape(rule.shape(3), "past_state", state);
    rule.set_shape(1, state);
  }

  double flops(Inference& rule) const override {
    return 2.0 * static_cast<double>(element_count(rule.fact(0).sizes())) *
           static_cast<double>(rule.fact(1).sizes()[2]);
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t length = shape[time_axis()];
    const int64_t channels = call.input(1).shape()[0];
    const int64_t taps = call.input(1).shape()[2];
    const int64_t history = (taps - 1) * dilation_;
    const int64_t step = is_channels_last_ ? channels : 1;
    const int64_t state_size = shape[0] * channels * history;
    const int64_t last = window_.last_slot();
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const T* weights = call.read<T>(1);
      const T* bias = call.has(2) ? call.read<T>(2) : nullptr;
      const T* past = call.has(3) ? call.read<T>(3) + last * state_size : nullptr;
      T* y = call.write<T>(0);
      T* present = call.wants(1) ? call.write<T>(1) : nullptr;
      T* samples = call.scratch<T>(history + length);
      std::fill_n(samples, history, 0);
      for (int64_t line = 0; line < shape[0] * channels; ++line) {
        const int64_t channel = line % channels;
        const auto start = [&](int64_t count) {
          return is_channels_last_ ? (line - channel) * count + channel : line * count;
        };
        const int64_t first = start(length);
        const int64_t kept = start(history);
        for (int64_t i = 0; past != nullptr && i < history; ++i) samples[i] = past[kept + i * step];
        for (int64_t i = 0; i < length; ++i) samples[history + i] = x[first + i * step];
        for (int64_t at = 0; at < length; ++at) {
          T sum = bias == nullptr ? 0 : bias[channel];
          for (int64_t tap = 0; tap < taps; ++tap) {
            sum += weights[channel * taps + tap] * samples[at + tap * dilation_];
          }
          y[first + at * step] = has_swish_ ? sum / (1 + std::exp(-sum)) : sum;
        }
        for (int64_t slot = 0; present != nullptr && slot <= last; ++slot) {
          const int64_t seen = length - (last - slot);
          for (int64_t i = 0; i < history; ++i) {
            present[slot * state_size + kept + i * step] =
                seen > 0 || slot == last ? samples[seen + i] : 0;
          }
        }
      }
    });
  }

 private:
  size_t time_axis() const { return is_channels_last_ ? 1 : 2; }

  int64_t dilation_;
  bool has_swish_;
  bool is_channels_last_;
  StateWindow window_;
};

const Registration kCausalConvOperators{
    {"CausalConvWithState", make<CausalConvWithState>},
    {"CausalConvWithState", make<CausalConvWithState>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
