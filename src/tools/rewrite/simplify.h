#pragma once

#include "graph/model.h"

namespace ferrule::tools {

/// An equivalent model with fewer nodes, in the same opset. Its file is at most 0.1% plus 1 KB
/// larger. Throws, naming the node, if the model is broken.
ir::Model simplified(const ir::Model& model);

}  // namespace ferrule::tools
