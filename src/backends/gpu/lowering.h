#pragma once

#include "graph/graph.h"
#include "quantization/precision.h"

namespace ferrule::gpu {

/// What a back end has kernels for, where that changes the graph that suits it.
struct Abilities {
  /// Family::NonMaxSuppression, NonZero and Unravel.
  bool finds_positions = false;
  /// Family::MatMulNBits.
  bool reads_blocked_weights = false;
  /// ops::kAddsLastMark.
  bool adds_after_activation = false;
  /// The most inputs of a fused elementwise operator, besides constant scalars.
  size_t most_elementwise_inputs = SIZE_MAX;
};

/// Fuses operators, converts images to NHWC (channels-last), and marks the values that are to be
/// stored in 16 bits.
void lower_graph(ir::Graph& graph, Precision precision, const Abilities& abilities);

}  // namespace ferrule::gpu
