// Graph's whole-graph operations: topological sort, dead code elimination and binding captures.
#include <algorithm>
#include <unordered_set>

#include "graph/graph.h"

namespace ferrule::ir {
namespace {

using VariableSet = std::unordered_set<const Variable*>;

VariableSet parameters_of(const Graph& graph) {
  VariableSet parameters(graph.inputs.begin(), graph.inputs.end());
  parameters.insert(graph.captures.begin(), graph.captures.end());
  return parameters;
}

bool is_defined(const Variable* variable, const VariableSet& parameters) {
  return variable->producer() != nullptr || variable->initializer || parameters.contains(variable);
}

bool is_read(const Variable* variable) { return variable != nullptr && variable->is_read(); }

}  // namespace

void Graph::sort() {
  const VariableSet parameters = parameters_of(*this);
  for (const Variable* input : inputs) {
    if (input->producer() != nullptr) {
      fail(ErrorKind::InvalidModel, "the input \"{}\" is also written by {}", input->name(),
           input->producer()->describe());
    }
  }
  for (const Variable* output : outputs_) {
    if (!is_defined(output, parameters)) {
      fail(ErrorKind::InvalidModel, "no node makes the output \"{}\"", output->name());
    }
  }

  // Depth-first search with an explicit stack, because a long chain would overflow the call stack.
  std::unordered_map<const Node*, bool> finished;
  std::vector<Use> stack;
  for (Node* root : snapshot()) {
    if (finished.emplace(root, false).second) stack.push_back({root, 0});
    while (!stack.empty()) {
      Node* node = stack.back().node;
      const size_t operand = stack.back().operand++;
      if (operand == node->operands_.size()) {
        finished[node] = true;
        nodes_.splice(nodes_.end(), nodes_, node->position_);
        stack.pop_back();
        continue;
      }
      const Variable* variable = node->operands_[operand];
      if (variable == nullptr) continue;
      if (!is_defined(variable, parameters)) {
        fail(ErrorKind::InvalidModel,
             "{} reads \"{}\", which no node, input or initializer defines", node->describe(),
             variable->name());
      }
      if (variable->producer() == nullptr) continue;
      const auto [state, is_new] = finished.emplace(variable->producer(), false);
      if (is_new) {
        stack.push_back({variable->producer(), 0});
      } else if (!state->second) {
        fail(ErrorKind::InvalidModel, "the graph has a cycle through {}", node->describe());
      }
    }
  }
  for (const Node& node : nodes_) {
    for (Graph* subgraph : node.subgraphs()) subgraph->sort();
  }
}

void Graph::prune_captures(Node& node) {
  const std::vector<Graph*> subgraphs = node.subgraphs();
  if (subgraphs.empty()) return;
  for (Graph* subgraph : subgraphs) subgraph->prune();
  std::vector<Variable*> kept;
  for (size_t i = 0; i < node.captures().size(); ++i) {
    if (std::any_of(subgraphs.begin(), subgraphs.end(),
                    [&](const Graph* graph) { return is_read(graph->captures[i]); })) {
      kept.push_back(node.captures()[i]);
    } else {
      for (Graph* subgraph : subgraphs) subgraph->captures[i] = nullptr;
    }
  }
  for (Graph* subgraph : subgraphs) std::erase(subgraph->captures, nullptr);
  set_operands(&node, {node.inputs().begin(), node.inputs().end()}, kept);
}

void Graph::prune() {
  const std::vector<Node*> all = snapshot();
  for (auto node = all.rbegin(); node != all.rend(); ++node) {
    if (std::any_of((*node)->outputs_.begin(), (*node)->outputs_.end(), is_read)) {
      prune_captures(**node);
    } else {
      remove(*node);
    }
  }
  const VariableSet parameters = parameters_of(*this);
  std::erase_if(variables_, [&](const std::unique_ptr<Variable>& variable) {
    if (variable->producer() != nullptr || is_read(variable.get()) ||
        parameters.contains(variable.get())) {
      return false;
    }
    by_name_.erase(variable->name());
    return true;
  });
}

void Graph::bind_captures() {
  for (Node& node : nodes_) {
    const std::vector<Graph*> subgraphs = node.subgraphs();
    if (subgraphs.empty()) continue;
    std::vector<Variable*> outer(node.captures().begin(), node.captures().end());
    std::unordered_map<const Variable*, size_t> positions;
    for (size_t i = 0; i < outer.size(); ++i) positions.try_emplace(outer[i], i);
    for (Graph* subgraph : subgraphs) {
      subgraph->bind_captures();
      const VariableSet parameters = parameters_of(*subgraph);
      for (Variable* inner : subgraph->variables()) {
        if (!is_read(inner) || is_defined(inner, parameters)) continue;
        Variable* source = variable(inner->name());
        const size_t index = positions.try_emplace(source, outer.size()).first->second;
        if (index == outer.size()) outer.push_back(source);
        subgraph->captures.resize(outer.size());
        subgraph->captures[index] = inner;
      }
    }
    for (Graph* subgraph : subgraphs) {
      subgraph->captures.resize(outer.size());
      for (Variable*& capture : subgraph->captures) {
        if (capture == nullptr) capture = subgraph->add_variable("unread");
      }
    }
    set_operands(&node, {node.inputs().begin(), node.inputs().end()}, outer);
  }
}

}  // namespace ferrule::ir
