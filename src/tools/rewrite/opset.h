#pragma once

#include "graph/model.h"

namespace ferrule::tools {

/// Converts a model of opset 7 to 12 to opset 13, and returns a later one unchanged. Throws, naming
/// the node, for an operator that it cannot convert.
ir::Model with_opset_13(const ir::Model& model);

}  // namespace ferrule::tools
