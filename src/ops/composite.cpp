#include "ops/composite.h"

#include <algorithm>

#include "ops/interpreter.h"

namespace ferrule::ops {
namespace {

/// The decomposition as a graph with one input for each that the node has, and one output for each
/// that it wants. Null if too little is known.
ir::GraphPtr decomposition(const Composite& op, const Node& node, const std::vector<Fact>& facts) {
  auto graph = std::make_shared<ir::Graph>();
  std::vector<Variable*> inputs(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    if (node.input(i) == nullptr) continue;
    inputs[i] = graph->add_variable(node.input(i)->name());
    inputs[i]->fact = facts[i];
    graph->inputs.push_back(inputs[i]);
  }
  Builder add(*graph);
  std::vector<Variable*> outputs = op.expand(node, add, std::move(inputs));
  if (outputs.empty()) return nullptr;
  std::erase(outputs, nullptr);
  graph->set_outputs(std::move(outputs));
  graph->prune();
  return graph;
}

std::vector<Fact> input_facts(const Inference& rule) {
  std::vector<Fact> facts(rule.input_count());
  for (size_t i = 0; i < facts.size(); ++i) {
    if (rule.has(i)) facts[i] = rule.fact(i);
  }
  return facts;
}

}  // namespace

std::vector<Variable*> Composite::expand(const Node& node, Builder& add,
                                         std::vector<Variable*> inputs) const {
  if (std::any_of(inputs.begin(), inputs.end(), [](const Variable* input) {
        return input != nullptr && input->fact.type == DataType::Undefined;
      })) {
    return {};
  }
  inputs.resize(std::max(inputs.size(), kMostInputs));
  if (inputs[0] == nullptr) fail(ErrorKind::InvalidModel, "input 0 is missing");
  std::vector<Variable*> outputs = decompose(add, inputs);
  if (outputs.empty()) return {};
  outputs.resize(node.outputs().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.output(i) == nullptr) {
      outputs[i] = nullptr;
    } else if (outputs[i] == nullptr) {
      fail(ErrorKind::Unsupported, "its output {} is not supported", i);
    }
  }
  return outputs;
}

void Composite::infer(Inference& rule) const {
  const ir::GraphPtr graph = decomposition(*this, rule.node(), input_facts(rule));
  if (!graph) return;
  for (size_t i = 0, next = 0; i < rule.output_count(); ++i) {
    if (rule.wants(i)) rule.set_fact(i, graph->outputs()[next++]->fact);
  }
}

void Composite::run(Call& call) const {
  std::vector<Fact> facts(call.input_count());
  std::vector<Value> inputs;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (!call.has(i)) continue;
    facts[i] = Fact::of(call.value(i));
    inputs.push_back(call.value(i));
  }
  const ir::GraphPtr graph = decomposition(*this, call.node(), facts);
  if (!graph) fail(ErrorKind::Unsupported, "it is not supported for these inputs");
  const std::vector<Value> outputs = interpret(*graph, inputs);
  for (size_t i = 0, next = 0; i < call.output_count(); ++i) {
    if (call.wants(i)) call.set(i, outputs[next++]);
  }
}

double Composite::flops(Inference& rule) const {
  double total = 0;
  if (const ir::GraphPtr graph = decomposition(*this, rule.node(), input_facts(rule))) {
    for (const Node& node : graph->nodes()) total += flops_of(node);
  }
  return total;
}

double flops_of(const Node& node) {
  for (const auto variables : {node.inputs(), node.outputs()}) {
    for (const Variable* variable : variables) {
      if (variable != nullptr && !variable->fact.is_concrete()) return 0;
    }
  }
  const std::unique_ptr<Operator> op = make_operator(node);
  Inference rule(node, operand_facts(node));
  rule.apply(*op);
  return op->flops(rule);
}

}  // namespace ferrule::ops
