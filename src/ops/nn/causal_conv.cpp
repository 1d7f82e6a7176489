// CausalConvWithState: a depthwise convolution that carries its history from call to call.
#include <algorithm>
#include <cmath>

#include "ops/nn/checks.h"
#include "ops/nn/window.h"

namespace ferrule::ops {
namespace {

class CausalConvWithState final : public Operator {
 public:
  explicit CausalConvWithState(const Node& node)
      : dilation_(count_attribute(node, "dilation", 1)),
        has_swish_(node.attributes.choice("activation", {"none", "silu", "swish"}) != 0) {}

  void infer(Inference& rule) const override {
    for (const size_t output : {0, 1}) rule.set_type(output, rule.common_type());
    const Dims& x = rule.shape(0, 3);
    rule.set_shape(0, x);
    expect_shape(rule.shape(1), "the weights", {x[1], 1, {}});
    check_kernel_size(rule.shape(1)[2]);
    if (rule.has(2)) expect_shape(rule.shape(2), "the bias", {x[1]});
    const Dims state{x[0], x[1], (rule.shape(1)[2] - 1) * dilation_};
    if (rule.has(3)) expect_shape(rule.shape(3), "past_state", state);
    rule.set_shape(1, state);
  }

  double flops(Inference& rule) const override {
    return 2.0 * static_cast<double>(element_count(rule.fact(0).sizes())) *
           static_cast<double>(rule.fact(1).sizes()[2]);
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t length = shape[2];
    const int64_t taps = call.input(1).shape()[2];
    const int64_t history = (taps - 1) * dilation_;
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const T* weights = call.read<T>(1);
      const T* bias = call.has(2) ? call.read<T>(2) : nullptr;
      const T* past = call.has(3) ? call.read<T>(3) : nullptr;
      T* y = call.write<T>(0);
      T* present = call.wants(1) ? call.write<T>(1) : nullptr;
      T* samples = call.scratch<T>(history + length);
      std::fill_n(samples, history, 0);
      for (int64_t line = 0; line < shape[0] * shape[1]; ++line) {
        const int64_t channel = line % shape[1];
        if (past != nullptr) std::copy_n(past + line * history, history, samples);
        std::copy_n(x + line * length, length, samples + history);
        for (int64_t at = 0; at < length; ++at) {
          T sum = bias == nullptr ? 0 : bias[channel];
          for (int64_t tap = 0; tap < taps; ++tap) {
            sum += weights[channel * taps + tap] * samples[at + tap * dilation_];
          }
          *y++ = has_swish_ ? sum / (1 + std::exp(-sum)) : sum;
        }
        if (present != nullptr) std::copy_n(samples + length, history, present + line * history);
      }
    });
  }

 private:
  int64_t dilation_;
  bool has_swish_;
};

const Registration kCausalConvOperators{{"CausalConvWithState", make<CausalConvWithState>}};

}  // namespace
}  // namespace ferrule::ops
