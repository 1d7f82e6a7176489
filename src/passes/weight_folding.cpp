#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// y = x * scale + shift, with one entry for each channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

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

/// What `node` does to `x`, if that is a constant scale and shift of each channel.
std::optional<Affine> affine_of(const Node& node, const Variable* x, int64_t channels) {
  if (node.is("BatchNormalization")) return affine_of_batch_norm(node, channels);
  const auto values =
      along_axis(node.input(node.input(0) == x ? 1 : 0), shape_of(x).size(), 1, channels);
  if (!values || rank_of(x) < 2) return std::nullopt;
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

Variable* fold_into_convolution(const Node& conv, const Node& reader, Builder& add) {
  const ir::ConstantPtr& weights = conv.input(1)->fact.constant;
  if (weights->type() != DataType::Float32 || weights->size() == 0 || weights->shape().size() < 3) {
    return nullptr;
  }
  const int64_t channels = weights->shape()[0];
  const auto affine = affine_of(reader, conv.output(), channels);
  auto bias = conv.input(2) == nullptr ? std::vector<float>(channels)
                                       : channel_values(conv.input(2), channels);
  // A sum of infinite products would be NaN where the infinite multiple of the sum is not.
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!affine || !bias || !std::all_of(affine->scale.begin(), affine->scale.end(), is_finite)) {
    return nullptr;
  }
  for (int64_t c = 0; c < channels; ++c) {
    (*bias)[c] = (*bias)[c] * affine->scale[c] + affine->shift[c];
  }

  Variable* new_weights = conv.input(1);
  if (std::count(affine->scale.begin(), affine->scale.end(), 1.0F) != channels) {
    Tensor scaled = uninitialized(DataType::Float32, weights->shape());
    std::memcpy(scaled.raw_data(), weights->bytes().data(), scaled.byte_size());
    auto* elements = scaled.data<float>();
    const int64_t per_channel = scaled.size() / channels;
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t i = 0; i < per_channel; ++i) elements[c * per_channel + i] *= affine->scale[c];
    }
    new_weights = add.constant(scaled);
  }
  return copy_with(add, conv,
                   {conv.input(0), new_weights, add.constant(Tensor::from({channels}, *bias))})[0];
}

/// A batch norm that follows no convolution, as (x - mean) * factor + shift. The mean is taken
/// away first, as a large one would otherwise cancel against the shift.
Variables spell_out_batch_norm(Node& node, Builder& add) {
  Variable* x = node.input(0);
  if (rank_of(x) < 2 || x->fact.type != DataType::Float32 || !shape_of(x)[1].is_constant()) {
    return {};
  }
  const int64_t channels = shape_of(x)[1].value();
  const auto affine = affine_of_batch_norm(node, channels);
  if (!affine) return {};
  Shape shape = filled(rank_of(x) - 1, 1);
  shape[0] = channels;
  const auto per_channel = [&](size_t input) {
    return add.constant(node.input(input)->fact.constant->tensor().reshaped(shape));
  };
  Variable* centred = add("Sub", {x, per_channel(3)});
  Variable* scaled = add("Mul", {centred, add.constant(Tensor::from(shape, affine->scale))});
  return {add("Add", {scaled, per_channel(2)})};
}

Variable* fold_padding(const Node& pad, const Node& conv, Builder& add) {
  const size_t rank = shape_of(pad.input(0)).size();
  auto pads = pad.input(1) != nullptr ? integers_of(pad.input(1)) : pad.attributes.integers("pads");
  const Variable* fill = pad.input(2);
  const bool fills_with_zero = fill == nullptr
                                   ? pad.attributes.real("value", 0) == 0
                                   : fill->fact.constant && fill->fact.constant->size() == 1 &&
                                         element_as<double>(fill->fact.constant->tensor()) == 0;
  if (rank < 3 || !pads || pads->size() != 2 * rank || pad.input(3) != nullptr ||
      !fills_with_zero || pad.attributes.text("mode", "constant") != "constant" ||
      conv.attributes.text("auto_pad", "NOTSET") != "NOTSET") {
    return nullptr;
  }
  std::vector<int64_t> merged = conv.attributes.integers("pads");
  merged.resize(2 * (rank - 2));
  for (size_t i = 0; i < pads->size(); ++i) {
    const size_t axis = i % rank;
    const int64_t amount = (*pads)[i];
    if (amount < 0 || amount > INT32_MAX || (axis < 2 && amount != 0)) return nullptr;
    if (axis >= 2) merged[i / rank * (rank - 2) + axis - 2] += amount;
  }
  return copy_with(add, conv, {pad.input(0), conv.input(1), conv.input(2)}, {{"pads", merged}})[0];
}

}  // namespace

void add_weight_folding(Rewriter& rewriter) {
  const Pattern x;
  const Pattern c = Pattern::constant();
  const Pattern conv = Pattern::op_starting("Conv", {x, Pattern::constant()});
  rewriter.add(Pattern::op_starting("BatchNormalization", {conv}) | conv * c | conv / c |
                   (conv + c) | (conv - c),
               [=](const Match& m, Builder& add) {
                 return fold_into_convolution(m.node(conv), *m.root()->producer(), add);
               });
  rewriter.add_for({"BatchNormalization"}, spell_out_batch_norm);

  const Pattern pad = Pattern::op_starting("Pad", {x});
  rewriter.add(Pattern::op_starting("Conv", {pad, Pattern()}), [=](const Match& m, Builder& add) {
    return fold_padding(m.node(pad), *m.root()->producer(), add);
  });
}

}  // namespace ferrule::passes
