#include "quantization/policy/layer_weights.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/tensors.h"
#include "graph/constant.h"

namespace ferrule::quantization {

LayerWeights::LayerWeights(const Layer& layer)
    : tensor_(layer.weights()->tensor()),
      outputs_lead_(layer.kind == Layer::Kind::Convolution ||
                    layer.node->attributes.is_nonzero("transB")),
      outputs_(shape()[axis()]),
      depth_(shape()[1 - axis()]),
      taps_(tensor_.size() / (outputs_ * depth_)),
      groups_(std::clamp<int64_t>(layer.node->attributes.integer("group", 1), 1, outputs_)) {}

std::vector<float> smoothing_scales(std::span<const int> smoothing, int64_t channels) {
  std::vector<float> factors(static_cast<size_t>(channels), 1);
  for (size_t i = 0; i < smoothing.size(); ++i) {
    factors[i] = static_cast<float>(std::exp2(smoothing[i] / 4.0));
  }
  return factors;
}

std::vector<float> weight_units(const LayerWeights& weights, std::span<const float> factors) {
  std::vector<float> units(static_cast<size_t>(weights.output_channels()));
  weights.for_each([&](float weight, int64_t out, int64_t in) {
    const float scaled = weight * factors[in];
    if (std::abs(scaled) > std::abs(units[out])) units[out] = scaled;
  });
  for (float& unit : units) unit = std::abs(unit) < INT8_MAX * FLT_MIN ? 1 : unit / INT8_MAX;
  return units;
}

Tensor rounded_weights(const LayerWeights& weights, std::span<const float> factors,
                       std::span<const float> units) {
  // Adding this leaves no fraction, so it rounds to nearest even without a library call.
  constexpr float kRounder = 0x1.8p23F;
  Tensor quantized = uninitialized(DataType::Int8, weights.shape());
  auto* value = quantized.data<int8_t>();
  weights.for_each([&](float weight, int64_t out, int64_t in) {
    const float steps = weight * factors[in] / std::abs(units[out]);
    *value++ = static_cast<int8_t>((steps + kRounder) - kRounder);
  });
  return quantized;
}

}  // namespace ferrule::quantization
