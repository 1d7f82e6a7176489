#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/graph.h"

namespace ferrule::onnx {

/// The names under which a graph's variables are written. In a file a subgraph reaches outer
/// variables by name, so a capture takes the name of what it stands for, and no other variable of
/// a subgraph may have a name that is in use outside it.
class Scope {
 public:
  /// For an outermost graph, whose names all stay.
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
