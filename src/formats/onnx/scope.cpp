#include "formats/onnx/scope.h"

namespace ferrule::onnx {

Scope::Scope(const ir::Graph& graph, const ir::Node& node, const Scope& outer)
    : graph_(graph), node_(&node), outer_(&outer) {
  require(graph.captures.size() == node.captures().size(),
          "{} has {} captures, but its subgraph has {}", node.describe(), node.captures().size(),
          graph.captures.size());
  for (size_t i = 0; i < graph.captures.size(); ++i) {
    new_names_[graph.captures[i]] = outer.name_of(node.captures()[i]);
  }
  for (const ir::Variable* variable : graph.variables()) {
    if (new_names_.contains(variable) || !is_used_outside(variable->name())) continue;
    std::string name;
    for (int suffix = 1; name.empty() || graph.find(name) != nullptr ||
                         by_new_name_.contains(name) || is_used_outside(name);
         ++suffix) {
      name = fmt::format("{}_{}", variable->name(), suffix);
    }
    by_new_name_.emplace(new_names_[variable] = name, variable);
  }
}

std::string_view Scope::name_of(const ir::Variable* variable) const {
  if (variable == nullptr) return {};
  const auto found = new_names_.find(variable);
  return found == new_names_.end() ? variable->name() : found->second;
}

const ir::Variable* Scope::written_as(std::string_view name) const {
  if (const auto found = by_new_name_.find(name); found != by_new_name_.end()) return found->second;
  const ir::Variable* variable = graph_.find(name);
  return new_names_.contains(variable) ? nullptr : variable;
}

bool Scope::is_used_outside(std::string_view name) const {
  for (const Scope* scope = this; scope->outer_ != nullptr; scope = scope->outer_) {
    // A node's own outputs do not exist yet inside it, and exporters reuse their names there.
    const ir::Variable* variable = scope->outer_->written_as(name);
    if (variable != nullptr && variable->producer() != scope->node_) return true;
  }
  return false;
}

}  // namespace ferrule::onnx
