#pragma once

#include "graph/graph.h"

namespace ferrule::engine {

/// Whether any node, in subgraphs too, is of an operator that a user has registered.
bool uses_custom_operators(const ir::Graph& graph);

}  // namespace ferrule::engine
