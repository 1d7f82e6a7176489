#include "base/convert.h"
#include "base/shapes.h"
#include "graph/constant.h"
#include "passes/rewrites.h"
#include "passes/simplify/affine.h"

namespace ferrule::passes {
namespace {

/// For a node whose inputs 1 and 2 have an entry for each channel.
Variable* fold_into(const Node& node, const Node& reader, Builder& add) {
  const Dims& weights = shape_of(node.input(1));
  const int64_t axis = node.is("ConvTranspose") ? 1 : 0;
  const bool is_by_channel = node.is("GroupNormalization") ? node.opset >= 21 : weights.size() >= 3;
  if (!is_by_channel || weights.empty() ||
      (axis == 1 && node.attributes.integer("group", 1) != 1)) {
    return nullptr;
  }
  const auto affine = affine_of(reader, node.output(), 1, weights[axis].value());
  const Variables folded = affine ? fold_affine(add, node, *affine, axis) : Variables();
  return folded.empty() ? nullptr : copy_with(add, node, {node.input(0), folded[0], folded[1]})[0];
}

/// A batch norm that follows no convolution, as (x - mean) * factor + shift. The mean is taken
/// away first, as a large one would otherwise cancel against the shift.
Variables decompose_batch_norm(Node& node, Builder& add) {
  Variable* x = node.input(0);
  if (rank_of(x) < 2 || x->fact.type != DataType::Float32 || !shape_of(x)[1].is_constant()) {
    return {};
  }
  const int64_t channels = shape_of(x)[1].value();
  const auto affine = affine_of(node, x, 1, channels);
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
  const Pattern weights = Pattern::constant();
  const Pattern conv = Pattern::op_starting("Conv", {x, weights}) |
                       Pattern::op_starting("ConvTranspose", {x, weights}) |
                       Pattern::op_starting("GroupNormalization", {x, weights});
  rewriter.add(Pattern::op_starting("BatchNormalization", {conv}) | conv * c | conv / c |
                   (conv + c) | (conv - c),
               [=](const Match& m, Builder& add) {
                 return fold_into(m.node(conv), *m.root()->producer(), add);
               });

  const Pattern pad = Pattern::op_starting("Pad", {x});
  rewriter.add(Pattern::op_starting("Conv", {pad, Pattern()}), [=](const Match& m, Builder& add) {
    return fold_padding(m.node(pad), *m.root()->producer(), add);
  });
}

void add_batch_norm_decomposition(Rewriter& rewriter) {
  rewriter.add_for({"BatchNormalization"}, decompose_batch_norm);
}

}  // namespace ferrule::passes
