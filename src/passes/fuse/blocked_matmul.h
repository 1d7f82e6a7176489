// MatMul(x, DequantizeLinear(weights)), for constant weights of 4 bits in blocks along the depth.
#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// Whether `node` is the DequantizeLinear of such a MatMul, and has no other reader. simplify()
/// leaves it for the back end to keep or fold.
bool dequantizes_blocked_weights(const ir::Node& node);

/// Makes each such MatMul a MatMulNBits. Does not enter subgraphs.
void keep_blocked_weights(ir::Graph& graph);

}  // namespace ferrule::passes
