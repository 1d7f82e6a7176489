// Making decisions without samples, and carrying any decisions out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/precision/decisions.h"
#include "engine/precision/layers.h"

namespace ferrule::engine {

/// A precision below "fp32", and where it runs.
struct Narrowing {
  Precision precision;
  bool is_on_gpu = false;

  bool is_int8() const { return precision == Precision::Int8; }
  /// The layers that it reaches, of a graph whose nodes were named before it was simplified.
  std::vector<Layer> layers_of(ir::Graph& graph) const;
};

/// A decision for each of layers_of(graph): narrow, and in int8 dynamic, unless its weights do not
/// fit the precision.
Decisions plain_decisions(ir::Graph& graph, const Narrowing& narrowing);

/// Quantises the graph's narrow layers for int8, and else marks its wide ones. Returns the names of
/// the decisions that fit no layer.
std::vector<std::string> apply_decisions(ir::Graph& graph, const Narrowing& narrowing,
                                         const Decisions& decisions);

}  // namespace ferrule::engine
