#pragma once

#include "graph/model.h"

namespace ferrule::tools {

/// A model of an opset from 7 to 12 rewritten for opset 13; a later one as it is. Throws, naming
/// the node, for an operator whose meaning it cannot carry over.
ir::Model with_opset_13(const ir::Model& model);

}  // namespace ferrule::tools
