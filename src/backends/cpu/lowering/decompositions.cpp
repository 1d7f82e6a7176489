// Rewrites rare operators into common ones that have SIMD steps.
#include "backends/cpu/lowering/rewrites.h"

namespace ferrule::cpu {
namespace {

bool reads_floats(const Node& node) {
  return node.domain.empty() && node.input(0) != nullptr &&
         node.input(0)->fact.type == DataType::Float32;
}

Variables decompose_reduction(Node& node, Builder& add) {
  if (!reads_floats(node)) return {};
  const auto axes = passes::reduced_axes(node);
  if (!axes || axes->empty()) return {};
  const auto reduce = [&](std::string_view type, std::string_view first) {
    return add(type, {add(first, {node.input(0)}), add.integers(*axes)},
               {{"keepdims", node.attributes.integer("keepdims", 1)}});
  };
  return {node.is("ReduceL1") ? reduce("ReduceSum", "Abs")
                              : add("Neg", {reduce("ReduceMax", "Neg")})};
}

Variables decompose_activation(Node& node, Builder& add) {
  if (!reads_floats(node) || node.opset < 6) return {};
  Variable* x = node.input(0);
  const auto number = [&](float value) { return add.scalar(value, DataType::Float32); };
  if (node.is("Softsign")) return {add("Div", {x, add("Add", {add("Abs", {x}), number(1)})})};
  if (node.is("Celu")) {
    return node.attributes.real("alpha", 1) == 1 ? Variables{add("Elu", {x})} : Variables();
  }
  Variable* elu = add("Elu", {x}, {{"alpha", node.attributes.real("alpha", 1.67326319F)}});
  return {add("Mul", {elu, number(node.attributes.real("gamma", 1.05070102F))})};
}

}  // namespace

void add_decompositions(Rewriter& rewriter) {
  rewriter.add_for({"ReduceL1", "ReduceMin"}, decompose_reduction);
  rewriter.add_for({"Celu", "Selu", "Softsign"}, decompose_activation);
}

}  // namespace ferrule::cpu
