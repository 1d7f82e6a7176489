#include "tools/compare/roundings.h"

#include <algorithm>

#include "tools/models.h"

namespace ferrule::tools {
namespace {

bool rounds(const ir::Node& node) {
  return (node.is("QuantizeLinear") || node.is("DynamicQuantizeLinear") || node.is("Round")) &&
         node.output() != nullptr && node.input(0) != nullptr && !node.input(0)->initializer;
}

/// Whether two roundings correspond. Padding keeps a tensor's name, so shapes are compared too.
bool are_counterparts(const Rounding& a, const Rounding& b) {
  return a.op_type == b.op_type && a.operands.size() == b.operands.size() &&
         a.results.size() == b.results.size() &&
         (!a.fact.shape || !b.fact.shape || !differs(*a.fact.shape, *b.fact.shape));
}

}  // namespace

Roundings expose_roundings(ir::Graph& graph) {
  std::vector<ir::Variable*> outputs = graph.outputs();
  const auto expose = [&](std::span<ir::Variable* const> variables) {
    std::vector<size_t> places;
    for (ir::Variable* variable : variables) {
      if (variable == nullptr) continue;
      places.push_back(outputs.size());
      outputs.push_back(variable);
    }
    return places;
  };
  Roundings roundings;
  for (const ir::Node& node : graph.nodes()) {
    if (!rounds(node)) continue;
    roundings[node.output()->name()] = {node.op_type, node.output()->fact, expose(node.inputs()),
                                        expose(node.outputs())};
  }
  graph.set_outputs(std::move(outputs));
  return roundings;
}

std::vector<size_t> feed_roundings(ir::Graph& graph, Roundings& own, const Roundings& original) {
  std::erase_if(own, [&](const auto& entry) {
    const auto other = original.find(entry.first);
    return other == original.end() || !are_counterparts(entry.second, other->second);
  });
  std::vector<size_t> sources;
  std::vector<ir::Variable*> outputs = graph.outputs();
  for (const auto& [name, rounding] : own) {
    for (size_t i = 0; i < rounding.results.size(); ++i) {
      ir::Variable* result = outputs[rounding.results[i]];
      ir::Variable* fed = graph.add_variable(result->name());
      fed->fact = result->fact.without_content();
      graph.inputs.push_back(fed);
      move_all_readers(graph, result, fed);
      std::ranges::replace(outputs, result, fed);
      sources.push_back(original.at(name).results[i]);
    }
  }
  graph.set_outputs(std::move(outputs));
  graph.prune();
  return sources;
}

}  // namespace ferrule::tools
