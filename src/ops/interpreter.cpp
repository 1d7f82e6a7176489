#include "ops/interpreter.h"

#include <unordered_map>

#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class InterpretedBodies final : public BodyRunner {
 public:
  std::vector<Value> run_body(const ir::Graph& body, std::span<const Value> inputs,
                              std::span<const Value* const> captures) override {
    return interpret(body, inputs, captures);
  }
};

/// Allocates the outputs that the shape rule makes concrete.
void allocate_outputs(const Node& node, const Operator& op, std::span<const Value* const> operands,
                      std::vector<Value>& results) {
  std::vector<Fact> facts(operands.size());
  std::vector<const Fact*> pointers(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != nullptr) pointers[i] = &(facts[i] = Fact::of(*operands[i]));
  }
  Inference rule(node, std::move(pointers), operands);
  rule.apply(op);
  for (size_t i = 0; i < results.size(); ++i) {
    const Fact& fact = rule.output(i);
    if (rule.wants(i) && fact.is_concrete()) results[i] = uninitialized(fact.type, fact.sizes());
  }
}

}  // namespace

std::vector<Value> evaluate(const Node& node, std::span<const Value* const> operands) {
  const std::unique_ptr<Operator> op = make_operator(node);
  std::vector<Value> results(node.outputs().size());
  std::vector<Value*> outputs(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) != nullptr) outputs[i] = &results[i];
  }
  try {
    if (!has_trait(node, kDynamic)) allocate_outputs(node, *op, operands, results);
    Scratch scratch;
    InterpretedBodies bodies;
    Call(node, operands, outputs, scratch, &bodies).apply(*op);
  } catch (const std::exception&) {
    rethrow_with_context(node.describe());
  }
  return results;
}

std::vector<Value> interpret(const ir::Graph& graph, std::span<const Value> inputs,
                             std::span<const Value* const> captures, const Watcher& watcher) {
  require(inputs.size() == graph.inputs.size() && captures.size() == graph.captures.size(),
          "the graph takes {} inputs, but is given {}", graph.inputs.size(), inputs.size());
  struct Slot {
    Value value;
    size_t reads = 0;
  };
  std::unordered_map<const ir::Variable*, Slot> slots;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].kind() != Value::Kind::None || !graph.inputs[i]->initializer) {
      slots[graph.inputs[i]].value = inputs[i];
    }
  }
  for (size_t i = 0; i < captures.size(); ++i) slots[graph.captures[i]].value = *captures[i];
  const auto slot_of = [&](const ir::Variable* variable) -> Slot& {
    const auto [found, is_new] = slots.try_emplace(variable);
    if (is_new) {
      require(variable->initializer != nullptr, "\"{}\" is read before it is made",
              variable->name());
      found->second.value = variable->initializer->tensor();
    }
    return found->second;
  };

  for (const Node& node : graph.nodes()) {
    std::vector<const Value*> operands;
    for (const ir::Variable* operand : node.operands()) {
      operands.push_back(operand == nullptr ? nullptr : &slot_of(operand).value);
    }
    std::vector<Value> results = evaluate(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.output(i) == nullptr) continue;
      if (watcher) watcher(*node.output(i), results[i]);
      slots[node.output(i)].value = std::move(results[i]);
    }
    for (const ir::Variable* operand : node.operands()) {
      if (operand == nullptr || operand->is_output()) continue;
      if (++slots[operand].reads == operand->uses().size()) slots.erase(operand);
    }
  }

  std::vector<Value> outputs;
  for (const ir::Variable* output : graph.outputs()) {
    outputs.push_back(retained(slot_of(output).value));
  }
  return outputs;
}

}  // namespace ferrule::ops
