#include "ops/control/bodies.h"

#include <algorithm>

#include "graph/constant.h"

namespace ferrule::ops {
namespace {

/// Whether `merged`, which is either(fact, something), has lost none of the information in `fact`.
bool says_as_much(const Fact& merged, const Fact& fact) {
  if (merged.kind != fact.kind || merged.type != fact.type || merged.optional != fact.optional ||
      merged.shape.has_value() != fact.shape.has_value() || !merged.item != !fact.item) {
    return false;
  }
  if (merged.shape && fact.shape &&
      !std::equal(merged.shape->begin(), merged.shape->end(), fact.shape->begin(),
                  [](const Dim& a, const Dim& b) { return a.is_unknown() == b.is_unknown(); })) {
    return false;
  }
  return !fact.item || says_as_much(*merged.item, *fact.item);
}

bool nests_deeper_than(const ir::Graph& graph, int levels) {
  for (const Node& node : graph.nodes()) {
    for (const ir::Graph* subgraph : node.subgraphs()) {
      if (levels == 0 || nests_deeper_than(*subgraph, levels - 1)) return true;
    }
  }
  return false;
}

bool is_size_of(const Dim& size, const Fact* fact) {
  if (fact == nullptr) return false;
  const auto is_it = [&](const Dim& other) { return same(size, other); };
  return (fact->shape && std::any_of(fact->shape->begin(), fact->shape->end(), is_it)) ||
         is_size_of(size, fact->item.get());
}

/// Forgets the symbols that arose inside a body, since each iteration gives them another value.
void forget_inner_symbols(Fact& fact, std::span<const Fact* const> outer) {
  fact.elements.reset();
  if (fact.item) {
    Fact item = *fact.item;
    forget_inner_symbols(item, outer);
    fact.item = std::make_shared<const Fact>(std::move(item));
  }
  if (!fact.shape) return;
  for (Dim& size : *fact.shape) {
    const auto has_it = [&](const Fact* known) { return is_size_of(size, known); };
    if (!size.is_constant() && std::none_of(outer.begin(), outer.end(), has_it)) size = {};
  }
}

OutputSpec spec_from(const ir::Variable& output, const Fact& inferred) {
  // The file's declaration may be stale, so it only fills gaps.
  const Fact declared = output.declared.value_or(Fact());
  OutputSpec spec{DataType::Undefined, {}};
  const Dims* best = nullptr;
  for (const Fact* fact : {&declared, &output.fact, &inferred}) {
    if (fact->type != DataType::Undefined) spec.type = fact->type;
    if (!fact->shape) continue;
    const Dims& sizes = *fact->shape;
    if (best == nullptr || best->size() != sizes.size()) spec.shape = filled(sizes.size(), 0);
    best = &sizes;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis].is_constant()) spec.shape[axis] = sizes[axis].value();
    }
  }
  require(spec.type != DataType::Undefined,
          "its body never runs, and does not declare the type of its output \"{}\"", output.name());
  return spec;
}

}  // namespace

void check_body(const Node& node, std::string_view attribute, size_t inputs, size_t outputs) {
  const ir::Graph& body = node.attributes.graph(attribute);
  if (body.inputs.size() != inputs || body.outputs().size() < outputs) {
    fail(ErrorKind::InvalidModel, "its {} must have {} inputs and {} outputs, but has {} and {}",
         attribute, inputs, outputs, body.inputs.size(), body.outputs().size());
  }
}

bool condition_of(const Value& value) {
  const Tensor& tensor = value.tensor();
  require(tensor.type() == DataType::Bool && tensor.size() == 1,
          "a condition must be one bool, but is {} {}", tensor.type(), tensor.shape());
  return *tensor.data<bool>();
}

bool is_certainly(const Fact& condition, bool expected) {
  return condition.constant && condition_of(condition.constant->tensor()) == expected;
}

IterationFacts infer_iterations(const Inference& rule, const ir::Graph& body,
                                std::vector<Fact> inputs, Carried carried) {
  // Each round infers every nested loop afresh, so the cost is exponential in the depth.
  constexpr int kDeepestNesting = 3;
  constexpr int kRoundsWithShapes = 4;
  constexpr int kMostRounds = 6;
  const std::span<Fact> state = std::span(inputs).subspan(carried.first_input, carried.count);
  std::vector<Fact> outputs;
  bool settled = false;
  for (int round = nests_deeper_than(body, kDeepestNesting) ? kMostRounds : 0; !settled; ++round) {
    for (Fact& fact : state) {
      fact = round < kRoundsWithShapes ? fact.without_content() : fact.without_shapes();
      if (round >= kMostRounds) fact = {};
    }
    outputs = rule.infer_body(body, inputs);
    settled = true;
    for (size_t i = 0; i < state.size() && round < kMostRounds; ++i) {
      Fact merged = either(state[i], outputs[carried.first_output + i]);
      settled &= says_as_much(merged, state[i]);
      state[i] = std::move(merged);
    }
  }

  std::vector<const Fact*> outer(rule.captures().begin(), rule.captures().end());
  for (size_t i = 0; i < rule.input_count(); ++i) {
    if (rule.has(i)) outer.push_back(&rule.fact(i));
  }
  for (Fact& fact : outputs) forget_inner_symbols(fact, outer);
  return {std::move(inputs), std::move(outputs)};
}

std::vector<OutputSpec> unrun_outputs(const Call& call, const ir::Graph& body,
                                      std::span<const Fact> inputs, size_t first_output) {
  if (first_output >= body.outputs().size()) return {};
  const std::span<const Value* const> operands = call.operands();
  std::vector<Fact> facts(operands.size());
  std::vector<const Fact*> pointers(operands.size());
  for (size_t i = call.input_count(); i < operands.size(); ++i) {
    const Value& capture = *operands[i];
    const bool is_small = capture.is_tensor() && capture.tensor().size() <= Fact::kMostElements;
    facts[i] = is_small ? Fact::of(ir::make_constant(capture.tensor())) : Fact::of(capture);
    pointers[i] = &facts[i];
  }
  const std::vector<Fact> inferred =
      Inference(call.node(), std::move(pointers)).infer_body(body, inputs);
  std::vector<OutputSpec> specs;
  for (size_t i = first_output; i < inferred.size(); ++i) {
    specs.push_back(spec_from(*body.outputs()[i], inferred[i]));
  }
  return specs;
}

}  // namespace ferrule::ops
