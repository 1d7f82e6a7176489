#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// For devices that compute in float32: turns the float16 and bfloat16 layers of a simplified graph
/// into float32 ones, with casts only where a narrow tensor is really needed. Results between such
/// layers are no longer rounded, but the model's own casts still round. Does not enter subgraphs.
void widen_halves(ir::Graph& graph);

}  // namespace ferrule::passes
