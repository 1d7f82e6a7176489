#pragma once

#include "graph/model.h"

namespace ferrule::tools {

/// A model that computes the same with fewer nodes, in the same opset and, to within 0.1% and
/// 1 KB, no larger a file. Throws, naming the node, for one that is broken.
ir::Model simplified(const ir::Model& model);

}  // namespace ferrule::tools
