// QDQ export: writes int8 decisions into a graph, in standard ONNX operators.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "quantization/policy/decisions.h"

namespace ferrule::quantization {

/// Gives the layers of `simplified` the names that an engine built from `original` would use, and
/// names its other nodes. `original` must have been through name_nodes() before it was simplified.
void name_layers_as_engine(ir::Graph& original, ir::Graph& simplified);

/// Quantizes a simplified graph of opset 13 or later whose facts are set. Decisions that fit no
/// layer are removed from `decisions`, and their names are returned.
std::vector<std::string> export_qdq(ir::Graph& graph, int opset, Decisions& decisions);

}  // namespace ferrule::quantization
