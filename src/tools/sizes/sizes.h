// Finding and fixing the sizes of a model's inputs.
#pragma once

#include <string>

#include "ferrule/options.h"
#include "graph/model.h"

namespace ferrule::tools {

/// A size that an input states. Throws if there is no such input or axis.
ir::Dim& input_size(const ir::Graph& graph, const std::string& input, size_t axis);

/// A copy of the model whose inputs have these shapes, with its other declared types updated to
/// match.
ir::Model with_shapes(const ir::Model& model, const Shapes& shapes);

}  // namespace ferrule::tools
