#pragma once

#include "graph/graph.h"
#include "quantization/precision.h"

namespace ferrule::gpu {

/// Fuses operators, converts images to NHWC (channels-last), and marks the values that are to be
/// stored in 16 bits.
void lower_graph(ir::Graph& graph, Precision precision);

}  // namespace ferrule::gpu
