// Fixing and freeing the sizes of a model's inputs.
#pragma once

#include <string>

#include "ferrule/options.h"
#include "graph/model.h"

namespace ferrule::tools {

/// A size that an input states. Throws if there is no such input or axis.
ir::Dim& input_size(const ir::Graph& graph, const std::string& input, size_t axis);

/// A copy whose inputs have these shapes, and whose other types follow them.
ir::Model with_shapes(const ir::Model& model, const Shapes& shapes);

/// New targets for the Reshapes whose constant ones hold sizes that `before` fixes and `freed`
/// does not, by the name of their outputs. Where it is not plain which entry follows the size, a
/// Reshape is left alone. In the new targets, 0 copies a size.
std::map<std::string, std::vector<int64_t>> freed_targets(const ir::Model& before,
                                                          const ir::Model& freed);

}  // namespace ferrule::tools
