// Checking a model's nodes against the operator schemas of their opset.
#pragma once

#include "graph/graph.h"

namespace ferrule::ops {

/// Throws, naming the node, if an ONNX operator has an attribute, input or output that is not in
/// its schema. A kernel would ignore it, and so compute something other than what was meant. Opsets
/// after kNewestOpset are not checked.
void check_schemas(const ir::Graph& graph);

/// The first opset that has this operator of ONNX's default domain; 0 if none has.
int first_opset_of(std::string_view op_type);

}  // namespace ferrule::ops
