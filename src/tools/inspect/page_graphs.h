// A model's graphs as the page reads them; page/data.d.ts describes the JSON.
#pragma once

#include "graph/model.h"
#include "tools/inspect/fusions.h"
#include "tools/inspect/json.h"

namespace ferrule::tools {

/// The outermost graph, and then subgraphs and functions. `general` and `sized` are as for
/// find_fusions(). `fusions` is empty for a model without steps.
Json graphs_json(const ir::Model& model, const ir::Graph& general, const ir::Graph& sized,
                 const Fusions& fusions);

/// Each tensor's index in the list that graphs_json() writes for the graph.
std::unordered_map<const ir::Variable*, size_t> tensor_numbers(const ir::Graph& graph);

}  // namespace ferrule::tools
