#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// Makes one node of those that compute the same from the same inputs, in a sorted graph. Does not
/// enter subgraphs. Run it after the fusions, which a second reader would prevent.
void merge_duplicates(ir::Graph& graph);

}  // namespace ferrule::passes
