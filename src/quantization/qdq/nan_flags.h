// Preserves NaN through a QDQ model, in standard operators. QuantizeLinear turns NaN into an
// ordinary value, so a small tensor of flags travels beside the quantized images, and puts NaN back
// where they leave the convolutions. The DequantizeLinear, Conv and QuantizeLinear that runtimes
// fuse stay as they are.
#pragma once

#include "graph/graph.h"

namespace ferrule::quantization {

/// Adds flags for each QuantizeLinear with ops::kKeepsNaN, and removes that attribute. The graph
/// must be sorted, with its facts set. Does not enter subgraphs.
void add_nan_flags(ir::Graph& graph);

}  // namespace ferrule::quantization
