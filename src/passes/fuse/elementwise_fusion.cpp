#include <algorithm>

#include "ops/fused/elementwise.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

constexpr size_t kMostTerms = 32;

std::optional<ops::Formula> float_formula(const Node& node) {
  const auto is_float = [](const Variable* v) {
    return v == nullptr || (v->fact.type == DataType::Float32 && rank_of(v) >= 0);
  };
  if (node.output() == nullptr ||
      !std::all_of(node.inputs().begin(), node.inputs().end(), is_float)) {
    return std::nullopt;
  }
  return ops::formula_of(
      node, [&](size_t input) -> std::optional<float> { return ir::scalar_of(node.input(input)); });
}

/// Fuses the producer of an input that has the result's shape and no other reader. An input with
/// several readers is fused once those have all become one node.
Variables absorb_producer(Node& node, Builder& add, size_t most_inputs) {
  const std::optional<ops::Formula> own = float_formula(node);
  if (!own) return {};
  for (Variable* inner : node.inputs()) {
    if (inner == nullptr || inner->producer() == nullptr || inner->is_output() ||
        !same_shape(inner, node.output()) ||
        std::any_of(inner->uses().begin(), inner->uses().end(),
                    [&](const ir::Use& use) { return use.node != &node; })) {
      continue;
    }
    const std::optional<ops::Formula> earlier = float_formula(*inner->producer());
    if (!earlier || earlier->size() + own->size() > kMostTerms) continue;

    ops::Formula formula;
    Variables inputs;
    const auto append = [&](const ops::Formula& terms, const Node& source) {
      const int64_t start = std::ssize(formula);
      const auto renumber = [&](int64_t operand) {
        if (operand >= 0) return start + operand;
        Variable* input = source.input(~operand);
        if (input == inner) return start - 1;
        const int64_t place = std::find(inputs.begin(), inputs.end(), input) - inputs.begin();
        if (place == std::ssize(inputs)) inputs.push_back(input);
        return ~place;
      };
      for (ops::Term term : terms) {
        term.first = renumber(term.first);
        if (term.second) term.second = renumber(*term.second);
        formula.push_back(term);
      }
    };
    append(*earlier, *inner->producer());
    append(*own, node);
    const auto is_tensor = [](const Variable* input) { return !ir::scalar_of(input); };
    if (static_cast<size_t>(std::ranges::count_if(inputs, is_tensor)) > most_inputs) continue;
    Variable* fused = add("ferrule::Elementwise", inputs, ops::formula_attributes(formula));
    fused->fact = node.output()->fact;
    return {fused};
  }
  return {};
}

}  // namespace

void add_elementwise_fusion(Rewriter& rewriter, size_t most_inputs) {
  std::vector<std::string> types = ops::elementwise_types();
  types.emplace_back("Elementwise");
  rewriter.add_for(
      types, [=](Node& node, Builder& add) { return absorb_producer(node, add, most_inputs); });
}

}  // namespace ferrule::passes
