#include "passes/simplify/inline_functions.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "ops/operator.h"
#include "passes/splice.h"

namespace ferrule::passes {
namespace {

void add_captures(ir::Graph& graph, size_t position, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    graph.captures.insert(graph.captures.begin() + static_cast<std::ptrdiff_t>(position + i),
                          graph.add_variable("captured"));
  }
}

/// Fits a copy of a function's body, or of a subgraph within it, to one call: gives references
/// their values, and nodes names that lead back to the call.
///
/// A graph that the call passes as an attribute reads the call's captures, so these are added
/// after the captures of every graph on the way to it.
void specialize_body(ir::Graph& graph, const ir::Node& call, const ir::Function& function) {
  const size_t passed = call.captures().size();
  add_captures(graph, graph.captures.size(), passed);
  for (ir::Node& node : graph.nodes()) {
    node.name = fmt::format("{}/{}", call.name.empty() ? call.op_type : call.name,
                            node.name.empty() ? node.op_type : node.name);
    for (ir::Graph* subgraph : node.subgraphs()) specialize_body(*subgraph, call, function);

    std::vector<ir::Attribute> attributes;
    for (ir::Attribute& attribute : node.attributes.all()) {
      if (attribute.reference.empty()) {
        attributes.push_back(std::move(attribute));
        continue;
      }
      const ir::Attribute* given = call.attributes.find(attribute.reference);
      if (given == nullptr) given = function.defaults.find(attribute.reference);
      if (given == nullptr) continue;
      ir::Attribute& value = attributes.emplace_back(*given);
      value.name = attribute.name;
      if (auto* subgraph = std::get_if<ir::GraphPtr>(&value.content)) {
        *subgraph = (*subgraph)->clone();
        add_captures(**subgraph, 0, node.captures().size() + passed - (*subgraph)->captures.size());
      }
    }
    node.attributes.all() = std::move(attributes);

    if (passed == 0 || node.subgraphs().empty()) continue;
    std::vector<ir::Variable*> captures(node.captures().begin(), node.captures().end());
    captures.insert(captures.end(), graph.captures.end() - static_cast<std::ptrdiff_t>(passed),
                    graph.captures.end());
    graph.set_operands(&node, {node.inputs().begin(), node.inputs().end()}, captures);
  }
}

class FunctionInliner {
 public:
  FunctionInliner(const ir::Model& model, size_t most_nodes) : most_nodes_(most_nodes) {
    for (const ir::Function& function : model.functions) {
      if (function.domain.empty() && ops::find_definition("", function.name) != nullptr) continue;
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  void expand(ir::Graph& graph, const std::vector<ir::Node*>& nodes, size_t depth) {
    limits::check_nesting(depth, "subgraphs and calls of functions");
    for (ir::Node* node : nodes) {
      for (ir::Graph* subgraph : node->subgraphs())
        expand(*subgraph, subgraph->snapshot(), depth + 1);
      const auto found = functions_.find({node->domain, node->op_type, node->overload});
      if (found != functions_.end()) expand_call(graph, node, *found->second, depth);
    }
  }

 private:
  void expand_call(ir::Graph& graph, ir::Node* call, const ir::Function& function, size_t depth) {
    if (std::find(active_.begin(), active_.end(), &function) != active_.end()) {
      fail(ErrorKind::InvalidModel, "the function \"{}\" calls itself, through {}", function.name,
           call->describe());
    }
    const ir::GraphPtr body = function.body->clone();
    specialize_body(*body, *call, function);
    added_ += body->deep_node_count() + 1;
    if (added_ > most_nodes_) {
      fail(ErrorKind::Limit, "the model's functions expand to more than {} nodes, at \"{}\"",
           most_nodes_, function.name);
    }
    active_.push_back(&function);
    expand(graph, splice(graph, call, *body, call->inputs()), depth + 1);
    active_.pop_back();
  }

  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const ir::Function*>
      functions_;
  std::vector<const ir::Function*> active_;
  size_t added_ = 0;
  size_t most_nodes_;
};

}  // namespace

void inline_functions(const ir::Model& model, ir::Graph& graph, size_t most_nodes) {
  if (!model.functions.empty())
    FunctionInliner(model, most_nodes).expand(graph, graph.snapshot(), 0);
}

}  // namespace ferrule::passes
