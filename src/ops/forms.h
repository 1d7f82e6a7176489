// Holding a model's nodes to what their opset allows.
#pragma once

#include "graph/graph.h"

namespace ferrule::ops {

/// Throws, naming the node, if one of ONNX's operators has an attribute, input or output that its
/// opset does not know. A kernel would overlook it, and so compute something other than what was
/// meant. Opsets after kNewestOpset are taken on trust.
void check_forms(const ir::Graph& graph);

/// The first opset that has this operator of ONNX's default domain; 0 if none has.
int first_opset_of(std::string_view op_type);

}  // namespace ferrule::ops
