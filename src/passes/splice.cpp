#include "passes/splice.h"

#include <algorithm>
#include <unordered_map>

namespace ferrule::passes {
namespace {

/// A capture cannot be null, so where one stands for an omitted input, its readers omit it instead.
void drop_omitted_captures(ir::Graph& graph, ir::Node& node) {
  std::vector<ir::Variable*> captures(node.captures().begin(), node.captures().end());
  if (std::find(captures.begin(), captures.end(), nullptr) == captures.end()) return;
  for (ir::Graph* subgraph : node.subgraphs()) {
    for (size_t i = 0; i < captures.size(); ++i) {
      if (captures[i] != nullptr) continue;
      const ir::Variable* omitted = std::exchange(subgraph->captures[i], nullptr);
      while (!omitted->uses().empty()) {
        const ir::Use use = omitted->uses().back();
        subgraph->set_operand(use.node, use.operand, nullptr);
      }
    }
    std::erase(subgraph->captures, nullptr);
    for (ir::Node& inner : subgraph->nodes()) drop_omitted_captures(*subgraph, inner);
  }
  std::erase(captures, nullptr);
  graph.set_operands(&node, {node.inputs().begin(), node.inputs().end()}, captures);
}

/// The variables of a graph that stand for those of a body that is copied into it.
class Twins {
 public:
  explicit Twins(ir::Graph& graph) : graph_(graph) {}

  /// False if `inner` is mapped already.
  bool bind(const ir::Variable* inner, ir::Variable* outer) {
    return twins_.emplace(inner, outer).second;
  }

  ir::Variable* of(const ir::Variable* inner) {
    if (inner == nullptr) return nullptr;
    const auto [found, is_new] = twins_.try_emplace(inner);
    if (is_new) {
      found->second = graph_.add_variable(inner->name());
      // The body's tensors are the model's own, so they keep their names.
      graph_.rename(found->second, found->second->name());
      found->second->initializer = inner->initializer;
      found->second->fact = inner->initializer ? ir::Fact::of(inner->initializer) : inner->fact;
    }
    return found->second;
  }

  std::vector<ir::Variable*> of(std::span<ir::Variable* const> inner) {
    std::vector<ir::Variable*> outer;
    outer.reserve(inner.size());
    for (const ir::Variable* variable : inner) outer.push_back(of(variable));
    return outer;
  }

 private:
  ir::Graph& graph_;
  std::unordered_map<const ir::Variable*, ir::Variable*> twins_;
};

}  // namespace

std::vector<ir::Node*> splice(ir::Graph& graph, ir::Node* node, const ir::Graph& body,
                              std::span<ir::Variable* const> inputs) {
  const std::vector<ir::Variable*> outputs(node->outputs().begin(), node->outputs().end());
  if (inputs.size() > body.inputs.size() || outputs.size() > body.outputs().size() ||
      node->captures().size() != body.captures.size()) {
    fail(ErrorKind::InvalidModel, "{} has {} inputs and {} outputs, but its body has {} and {}",
         node->describe(), inputs.size(), outputs.size(), body.inputs.size(),
         body.outputs().size());
  }
  Twins twins(graph);
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    ir::Variable* given = i < inputs.size() ? inputs[i] : nullptr;
    if (given != nullptr || !body.inputs[i]->initializer) twins.bind(body.inputs[i], given);
  }
  for (size_t i = 0; i < body.captures.size(); ++i) {
    twins.bind(body.captures[i], node->captures()[i]);
  }
  std::vector<size_t> passed_on;  // Outputs that no node of the body makes, or that repeat another.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ir::Variable* inner = body.outputs()[i];
    if (outputs[i] == nullptr || (inner->producer() != nullptr && twins.bind(inner, outputs[i]))) {
      continue;
    }
    if (twins.of(inner) == nullptr) {
      fail(ErrorKind::InvalidModel, "output {} of {} is its input \"{}\", which is omitted", i,
           node->describe(), inner->name());
    }
    passed_on.push_back(i);
  }

  // A placeholder keeps the node's place, and the body alive, while its outputs get new producers.
  ir::Node* place = graph.add_node(*node, {}, {}, node);
  graph.remove(node);
  std::vector<ir::Node*> added;
  for (const ir::Node& inner : body.nodes()) {
    ir::Node* twin = graph.add_node(ir::deep_copy(inner), {}, twins.of(inner.outputs()), place);
    graph.set_operands(twin, twins.of(inner.inputs()), twins.of(inner.captures()));
    drop_omitted_captures(graph, *twin);
    added.push_back(twin);
  }
  for (const size_t i : passed_on) {
    added.push_back(graph.add_node({.op_type = "Identity", .opset = ir::kIdentityOfAnyValue},
                                   {twins.of(body.outputs()[i])}, {outputs[i]}, place));
  }
  graph.remove(place);
  return added;
}

}  // namespace ferrule::passes
