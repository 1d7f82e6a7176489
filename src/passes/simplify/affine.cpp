#include "passes/simplify/affine.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/tensors.h"
#include "graph/constant.h"
#include "graph/quantized_tensor.h"
#include "passes/quantized_weights.h"

namespace ferrule::passes {
namespace {

std::optional<std::vector<float>> channel_values(const Variable* variable, int64_t channels) {
  if (rank_of(variable) != 1 || !shape_of(variable)[0].is(channels)) return std::nullopt;
  return along_axis(variable, 1, 0, channels);
}

bool is_inference_batch_norm(const Node& node) {
  return node.is("BatchNormalization") && !node.attributes.flag("training_mode") &&
         node.attributes.flag("spatial", true) &&
         std::count(node.outputs().begin(), node.outputs().end(), nullptr) + 1 ==
             std::ssize(node.outputs());
}

std::optional<Affine> affine_of_batch_norm(const Node& node, int64_t channels) {
  const auto scale = channel_values(node.input(1), channels);
  const auto shift = channel_values(node.input(2), channels);
  const auto mean = channel_values(node.input(3), channels);
  const auto variance = channel_values(node.input(4), channels);
  if (!is_inference_batch_norm(node) || !scale || !shift || !mean || !variance) return std::nullopt;
  const double epsilon = node.attributes.real("epsilon", 1e-5F);
  Affine affine;
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = (*scale)[c] / std::sqrt((*variance)[c] + epsilon);
    affine.scale.push_back(static_cast<float>(factor));
    affine.shift.push_back(static_cast<float>((*shift)[c] - (*mean)[c] * factor));
  }
  return affine;
}

/// Whether the weights are small whole numbers, as those that count the pixels of a mask are.
bool are_counting_weights(const ir::Constant& weights) {
  constexpr float kLargest = 16;
  const ir::QuantizedTensor* quantized = weights.quantized();
  const std::byte* floats = quantized == nullptr ? weights.bytes().data() : nullptr;
  for (int64_t i = 0, count = weights.size(); i < count; ++i) {
    float weight = 0;
    if (quantized != nullptr) {
      weight = quantized->dequantized_at(i);
    } else {
      std::memcpy(&weight, floats + i * sizeof(float), sizeof(float));
    }
    if (std::abs(weight) > kLargest || weight != std::trunc(weight)) return false;
  }
  return true;
}

bool scales_exactly(float factor) {
  int exponent = 0;
  return factor == 0 || std::abs(std::frexp(factor, &exponent)) == 0.5F;
}

}  // namespace

bool Affine::scales() const {
  return std::any_of(scale.begin(), scale.end(), [](float factor) { return factor != 1; });
}

std::optional<Affine> affine_of(const Node& node, const Variable* x, size_t axis,
                                int64_t channels) {
  if (node.is("BatchNormalization")) return affine_of_batch_norm(node, channels);
  const auto values =
      along_axis(node.input(node.input(0) == x ? 1 : 0), shape_of(x).size(), axis, channels);
  if (!values || rank_of(x) <= static_cast<int64_t>(axis)) return std::nullopt;
  Affine affine{std::vector<float>(channels, 1), std::vector<float>(channels, 0)};
  for (int64_t c = 0; c < channels; ++c) {
    const float value = (*values)[c];
    if (node.is("Mul") || node.is("Div")) {
      affine.scale[c] = node.is("Mul") ? value : 1 / value;
    } else {
      affine.shift[c] = node.is("Add") ? value : -value;
    }
  }
  return affine;
}

Variables fold_affine(Builder& add, const Node& node, const Affine& affine, int64_t axis) {
  const ir::ConstantPtr& weights = node.input(1)->fact.constant;
  const int64_t channels = std::ssize(affine.scale);
  auto bias = node.input(2) == nullptr ? std::vector<float>(channels)
                                       : channel_values(node.input(2), channels);
  // With an infinite factor in the weights, the sum could be NaN where the scaled sum is only
  // infinite.
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!weights || weights->type() != DataType::Float32 || weights->size() == 0 || !bias ||
      !std::all_of(affine.scale.begin(), affine.scale.end(), is_finite)) {
    return {};
  }
  // A count is exact, and so is 49 / 49, but the sum of 49 rounded fractions is not.
  if (shape_of(node.input(1)).size() > 1 && !std::ranges::all_of(affine.scale, scales_exactly) &&
      are_counting_weights(*weights)) {
    return {};
  }
  for (int64_t c = 0; c < channels; ++c)
    (*bias)[c] = (*bias)[c] * affine.scale[c] + affine.shift[c];
  Variable* new_bias = add.constant(Tensor::from({channels}, *bias));
  if (!affine.scales()) return {node.input(1), new_bias};

  const ir::ConstantPtr scaled =
      scaled_weights(*weights, affine.scale, normalize_axis(axis, weights->shape().size()));
  return {add.graph().add_constant(node.input(1)->name(), scaled), new_bias};
}

}  // namespace ferrule::passes
