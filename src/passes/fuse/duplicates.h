#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// Makes one node of those that compute the same from the same inputs, in a sorted graph. Does not
/// enter subgraphs. Run it after the fusions, which a second reader would prevent.
void merge_duplicates(ir::Graph& graph);

/// Makes one initializer of those that are equal, which means reading them.
void merge_equal_initializers(ir::Graph& graph);

/// Makes one variable of those that are known to hold the same sizes.
void merge_equal_sizes(ir::Graph& graph);

}  // namespace ferrule::passes
