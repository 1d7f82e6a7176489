#include "tools/rewrite/extract.h"

#include <algorithm>

#include "tools/models.h"
#include "tools/rewrite/declarations.h"

namespace ferrule::tools {
namespace {

/// Detaches a variable from its initializer or producer. The producer keeps its other outputs.
void cut_off(ir::Graph& graph, ir::Variable* variable) {
  variable->initializer = nullptr;
  ir::Node* producer = variable->producer();
  if (producer == nullptr) return;
  std::vector<ir::Variable*> outputs(producer->outputs().begin(), producer->outputs().end());
  std::ranges::replace(outputs, variable, graph.add_variable(variable->name()));
  graph.set_node_outputs(producer, outputs);
}

}  // namespace

ir::Model extract(const ir::Model& model, const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs,
                  const std::map<std::string, ir::Fact>& types) {
  const Analysis analysis(model, Analysis::Faults::Ignore);
  ir::Model part = copy_of(model);
  unlist_initializers(part);
  ir::Graph& graph = *part.graph;
  const auto declared = [&](const std::vector<std::string>& names) {
    std::vector<ir::Variable*> variables;
    for (const std::string& name : names) {
      ir::Variable* variable = find_tensor(graph, name);
      require(std::ranges::find(variables, variable) == variables.end(), "\"{}\" is named twice",
              name);
      variables.push_back(variable);
      if (is_input(graph, variable) || variable->is_output()) continue;
      const ir::Fact stated =
          types.contains(name) ? types.at(name) : variable->declared.value_or(ir::Fact());
      variable->declared = reconciled(stated, analysis.type_of(name), /*is_trusted=*/true);
    }
    return variables;
  };
  const std::vector<ir::Variable*> cuts = declared(inputs);
  if (!outputs.empty()) graph.set_outputs(declared(outputs));
  for (ir::Variable* cut : cuts) {
    require(cut->declared && cut->declared->kind != ir::Fact::Kind::Unknown,
            "the type of \"{}\" is neither stated nor can it be worked out, so it cannot be an "
            "input. Cut elsewhere, or put an input in its place with the editor",
            cut->name());
    cut_off(graph, cut);
    std::erase(graph.inputs, cut);
  }
  graph.inputs.insert(graph.inputs.begin(), cuts.begin(), cuts.end());
  graph.sort();
  graph.prune();

  const auto is_idle = [](const ir::Variable* v) { return v->uses().empty() && !v->is_output(); };
  for (const ir::Variable* cut : cuts) {
    require(!is_idle(cut),
            "no output depends on the input \"{}\". Leave it out, or choose other "
            "outputs",
            cut->name());
  }
  std::erase_if(graph.inputs, is_idle);
  graph.prune();
  tidy_names(graph);
  list_initializers(part);
  return part;
}

}  // namespace ferrule::tools
