// Graphs written by the names of their variables, as a file has them: unchecked and uninferred.
#pragma once

#include <string>
#include <vector>

#include "ops/operator.h"

namespace ferrule::testing {

using Names = std::vector<std::string>;

struct NamedNode {
  /// May be "domain::Name".
  std::string op_type;
  /// An empty name is omitted.
  Names inputs;
  Names outputs;
  ir::Attributes attributes;
};

/// Captures are not bound yet.
inline ir::GraphPtr named_graph(const Names& inputs, const Names& outputs,
                                const std::vector<NamedNode>& nodes) {
  auto graph = std::make_shared<ir::Graph>();
  const auto variables = [&](const Names& names) {
    std::vector<ir::Variable*> found;
    for (const std::string& name : names) {
      found.push_back(name.empty() ? nullptr : graph->variable(name));
    }
    return found;
  };
  graph->inputs = variables(inputs);
  for (const NamedNode& node : nodes) {
    ir::NodeInfo info{node.op_type, "", ops::kNewestOpset, "", node.attributes};
    if (const size_t split = node.op_type.find("::"); split != std::string::npos) {
      info.domain = node.op_type.substr(0, split);
      info.op_type = node.op_type.substr(split + 2);
    }
    graph->add_node(std::move(info), variables(node.inputs), variables(node.outputs));
  }
  graph->set_outputs(variables(outputs));
  return graph;
}

/// An If node.
inline NamedNode named_if(const std::string& condition, const std::string& output,
                          const ir::GraphPtr& if_true, const ir::GraphPtr& if_false) {
  return {"If", {condition}, {output}, {{"then_branch", if_true}, {"else_branch", if_false}}};
}

inline Names names_of(std::span<ir::Variable* const> variables) {
  Names names;
  for (const ir::Variable* variable : variables) {
    names.push_back(variable == nullptr ? "" : variable->name());
  }
  return names;
}

}  // namespace ferrule::testing
