// The precision policy: default decisions that need no samples, and applying any decisions to a
// graph.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "quantization/policy/decisions.h"
#include "quantization/policy/layers.h"

namespace ferrule::quantization {

/// A precision below "fp32", and where it runs.
struct Policy {
  Precision precision;
  bool is_on_gpu = false;

  bool is_int8() const { return precision == Precision::Int8; }
  /// The layers that the precision applies to, in a graph whose nodes were named before it was
  /// simplified.
  std::vector<Layer> layers_of(ir::Graph& graph) const;
};

/// A decision for each of layers_of(graph). A layer gets the reduced precision, with dynamic
/// quantization for int8, unless its weights are out of range.
Decisions default_decisions(ir::Graph& graph, const Policy& policy);

/// For int8, inserts QDQ nodes around the quantized layers. For other precisions, marks the layers
/// that stay in fp32. Returns the names of the decisions that fit no layer.
std::vector<std::string> apply_decisions(ir::Graph& graph, const Policy& policy,
                                         const Decisions& decisions);

/// apply_decisions(), and then simplifies an int8 graph as a quantized model would be.
std::vector<std::string> apply_for_lowering(ir::Graph& graph, const Policy& policy,
                                            const Decisions& decisions);

}  // namespace ferrule::quantization
