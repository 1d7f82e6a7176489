// What a convolution or a matrix product can do to its results before it stores them.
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

Variables all_inputs(const Node& product) {
  return {product.input(0), product.input(1), product.input(kBiasInput),
          product.input(kResidualInput)};
}

Variable* absorb_affine(const Node& product, const Node& reader, Builder& add) {
  const bool is_conv = product.op_type == "Conv";
  const int64_t rank = rank_of(product.output());
  if (rank < 1 || (is_conv && !product.attributes.flag(ir::kChannelsLastMark))) return nullptr;
  const bool channels_lead = is_conv || product.attributes.is_nonzero("transB");
  const int64_t channels = shape_of(product.input(1))[channels_lead ? 0 : 1].value();
  const auto affine = affine_of(reader, product.output(), rank - 1, channels);
  Variable* residual = product.input(kResidualInput);
  if (!affine || (residual != nullptr && affine->scales())) return nullptr;
  const Variables folded = fold_affine(add, product, *affine, channels_lead ? 0 : -1);
  if (folded.empty()) return nullptr;
  return copy_with(add, product, {product.input(0), folded[0], folded[1], residual})[0];
}

Variable* absorb_addend(const Node& product, Variable* addend, Builder& add) {
  Variables inputs = all_inputs(product);
  if (inputs[kResidualInput] != nullptr || !same_shape(addend, product.output())) return nullptr;
  inputs[kResidualInput] = addend;
  return copy_with(add, product, inputs)[0];
}

/// A reshape of a Linear's rows goes before it, where it no longer parts it from its epilogue.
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
  const Pattern product =
      (Pattern::op_starting("ferrule::Conv", {}) | Pattern::op_starting("ferrule::Linear", {}))
          .where([](const Variable& v) { return !v.producer()->attributes.has("activation"); });
  const Pattern c = Pattern::constant();
  rewriter.add(product * c | product / c | (product + c) | (product - c),
               [=](const Match& m, Builder& add) {
                 return absorb_affine(m.node(product), *m.root()->producer(), add);
               });
  rewriter.add_for({"Reshape", "Flatten", "Squeeze", "Unsqueeze"}, reshape_before_linear);

  const Pattern addend;
  rewriter.add(
      (product + addend) | Pattern::op("Sum", {product, addend}) |
          Pattern::op("Sum", {addend, product}),
      [=](const Match& m, Builder& add) { return absorb_addend(m.node(product), m[addend], add); });

  const Pattern target;
  const Pattern view = Pattern::op("Reshape", {product, target});
  for (const std::string& type : ops::activation_types()) {
    rewriter.add(Pattern::op_starting(type, {product | view}),
                 [=](const Match& m, Builder& add) -> Variable* {
                   const Node& node = *m.root()->producer();
                   const auto activation =
                       ops::activation_of(node, [&](size_t input) -> std::optional<float> {
                         return ir::scalar_of(node.input(input));
                       });
                   const Node& fused = m.node(product);
                   if (!activation) return nullptr;
                   Variable* y = copy_with(add, fused, all_inputs(fused),
                                           ops::activation_attributes(*activation))[0];
                   return m[view] == nullptr ? y : copy_with(add, m.node(view), {y, m[target]})[0];
                 });
  }
}

}  // namespace ferrule::passes
