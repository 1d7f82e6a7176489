#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/graph.h"

namespace ferrule::onnx {

/// The names under which a graph's variables are written. In a file, a subgraph refers to outer
/// variables by name. So a capture takes the outer variable's name, and the subgraph's other
/// variables must not shadow an outer name.
class Scope {
 public:
  /// For a top-level graph, whose names never change.
  explicit Scope(const ir::Graph& graph) : graph_(graph) {}
  /// For a subgraph of `node`, which is in `outer`'s graph.
  Scope(const ir::Graph& graph, const ir::Node& node, const Scope& outer);

  const ir::Graph& graph() const { return graph_; }
  /// Empty for an omitted input or output.
  std::string_view name_of(const ir::Variable* variable) const;

 private:
  /// The variable of this graph that is written as `name`, if any.
  const ir::Variable* written_as(std::string_view name) const;
  bool is_used_outside(std::string_view name) const;

  const ir::Graph& graph_;
  const ir::Node* node_ = nullptr;
  const Scope* outer_ = nullptr;
  std::unordered_map<const ir::Variable*, std::string> new_names_;
  std::unordered_map<std::string_view, const ir::Variable*> by_new_name_;
};

}  // namespace ferrule::onnx
