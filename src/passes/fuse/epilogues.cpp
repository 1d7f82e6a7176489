// Epilogue fusion: what a convolution or a MatMul can do to its results before it stores them.
#include "graph/constant.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "ops/operator.h"
#include "passes/rewrites.h"
#include "passes/simplify/affine.h"

namespace ferrule::passes {
namespace {

using ops::kBiasInput;
using ops::kResidualInput;

Variables all_inputs(const Node& layer) {
  return {layer.input(0), layer.input(1), layer.input(kBiasInput), layer.input(kResidualInput)};
}

Variable* absorb_affine(const Node& layer, const Node& reader, Builder& add) {
  const bool is_conv = layer.op_type == "Conv";
  const int64_t rank = rank_of(layer.output());
  if (rank < 1 || (is_conv && !layer.attributes.flag(ir::kChannelsLastMark))) return nullptr;
  const bool channels_lead = is_conv || layer.attributes.is_nonzero("transB");
  const int64_t channels = shape_of(layer.input(1))[channels_lead ? 0 : 1].value();
  const auto affine = affine_of(reader, layer.output(), rank - 1, channels);
  Variable* residual = layer.input(kResidualInput);
  if (!affine || (residual != nullptr && affine->scales())) return nullptr;
  const Variables folded = fold_affine(add, layer, *affine, channels_lead ? 0 : -1);
  if (folded.empty()) return nullptr;
  return copy_with(add, layer, {layer.input(0), folded[0], folded[1], residual})[0];
}

Variable* absorb_addend(const Node& layer, Variable* addend, Builder& add) {
  Variables inputs = all_inputs(layer);
  if (inputs[kResidualInput] != nullptr || !same_shape(addend, layer.output())) return nullptr;
  inputs[kResidualInput] = addend;
  return copy_with(add, layer, inputs)[0];
}

/// Moves a reshape of a Linear's rows before the Linear, so that it no longer separates the Linear
/// from its epilogue.
Variables reshape_before_linear(Node& node, Builder& add) {
  const Variable* y = node.input(0);
  const Node* linear = y == nullptr ? nullptr : y->producer();
  Dims shape = shape_of(node.output());
  if (!node.domain.empty() || linear == nullptr || !linear->is("Linear", ops::kFusedDomain) ||
      sole_reader(y) == nullptr || linear->input(kResidualInput) != nullptr || shape.empty() ||
      rank_of(y) < 1 || !same(shape.back(), shape_of(y).back())) {
    return {};
  }
  Variables inputs = all_inputs(*linear);
  Variable*& x = inputs[0];
  shape.back() = shape_of(x).back();
  const Node* view = x->producer();
  if (view != nullptr && ops::has_trait(*view, ops::kView) &&
      same(shape_of(view->input(0)), shape) && same(ir::product(shape), ir::product(shape_of(x)))) {
    x = view->input(0);
  } else if (const auto target = constant_target(shape_of(x), shape)) {
    x = add.reshape(x, *target);
  } else {
    return {};
  }
  return copy_with(add, *linear, inputs);
}

}  // namespace

void add_epilogues(Rewriter& rewriter) {
  const Pattern layer =
      (Pattern::op_starting("ferrule::Conv", {}) | Pattern::op_starting("ferrule::Linear", {}))
          .where([](const Variable& v) { return !v.producer()->attributes.has("activation"); });
  const Pattern c = Pattern::constant();
  rewriter.add(layer * c | layer / c | (layer + c) | (layer - c),
               [=](const Match& m, Builder& add) {
                 return absorb_affine(m.node(layer), *m.root()->producer(), add);
               });
  rewriter.add_for({"Reshape", "Flatten", "Squeeze", "Unsqueeze"}, reshape_before_linear);

  const Pattern addend;
  rewriter.add(
      (layer + addend) | Pattern::op("Sum", {layer, addend}) | Pattern::op("Sum", {addend, layer}),
      [=](const Match& m, Builder& add) { return absorb_addend(m.node(layer), m[addend], add); });

  const Pattern target;
  const Pattern view = Pattern::op("Reshape", {layer, target});
  for (const std::string& type : ops::activation_types()) {
    rewriter.add(
        Pattern::op_starting(type, {layer | view}), [=](const Match& m, Builder& add) -> Variable* {
          const Node& node = *m.root()->producer();
          const auto activation =
              ops::activation_of(node, [&](size_t input) -> std::optional<float> {
                return ir::scalar_of(node.input(input));
              });
          const Node& fused = m.node(layer);
          if (!activation) return nullptr;
          Variable* y =
              copy_with(add, fused, all_inputs(fused), ops::activation_attributes(*activation))[0];
          return m[view] == nullptr ? y : copy_with(add, m.node(view), {y, m[target]})[0];
        });
  }
}

}  // namespace ferrule::passes
