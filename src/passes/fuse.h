#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// Makes the fused operators of ops/fused/fused.h in a simplified graph, for float32: every
/// convolution and matrix product with constant weights becomes one, with whatever bias, residual
/// and activation follow it. Does not enter subgraphs.
void fuse(ir::Graph& graph);

}  // namespace ferrule::passes
