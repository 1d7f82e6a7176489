// The weights of a convolution or a MatMul by channel, and their symmetric per-channel quantization
// to int8.
#pragma once

#include <span>
#include <vector>

#include "ferrule/tensor.h"
#include "quantization/policy/layers.h"

namespace ferrule::quantization {

class LayerWeights {
 public:
  explicit LayerWeights(const Layer& layer);

  int64_t input_channels() const { return depth_ * groups_; }
  int64_t output_channels() const { return outputs_; }
  /// The axis of the output channels.
  int64_t axis() const { return outputs_lead_ ? 0 : 1; }
  const Shape& shape() const { return tensor_.shape(); }

  /// Calls visit(weight, output channel, input channel) for each weight, in the order of memory.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const float* weight = tensor_.data<float>();
    if (!outputs_lead_) {
      for (int64_t in = 0; in < depth_; ++in) {
        for (int64_t out = 0; out < outputs_; ++out) visit(*weight++, out, in);
      }
      return;
    }
    for (int64_t out = 0; out < outputs_; ++out) {
      const int64_t first = out * groups_ / outputs_ * depth_;
      for (int64_t in = first; in < first + depth_; ++in) {
        for (int64_t tap = 0; tap < taps_; ++tap) visit(*weight++, out, in);
      }
    }
  }

 private:
  Tensor tensor_;
  bool outputs_lead_;
  int64_t outputs_;
  int64_t depth_;
  int64_t taps_;
  int64_t groups_;
};

/// The smoothing scale of each of `channels` input channels, from LayerDecision::smoothing.
std::vector<float> smoothing_scales(std::span<const int> smoothing, int64_t channels);

/// For each output channel, its weight of the largest magnitude over 127, after smoothing. This is
/// the channel's scale, but with that weight's sign. Never zero.
std::vector<float> weight_units(const LayerWeights& weights, std::span<const float> factors);

/// The smoothed weights, quantized to int8 with the magnitudes of `units` as scales.
Tensor rounded_weights(const LayerWeights& weights, std::span<const float> factors,
                       std::span<const float> units);

}  // namespace ferrule::quantization
