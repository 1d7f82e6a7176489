#pragma once

#include <cstddef>

#include "base/limits.h"
#include "graph/model.h"

namespace ferrule::passes {

/// Replaces each call of one of the model's functions, in `graph` and its subgraphs, by the
/// function's body. In the default domain a built-in operator wins over a function of its name; in
/// any other the function does. Captures must be bound; afterwards, sort the graph and infer it.
/// Throws if a function calls itself, or if the calls nest too deep or add more than `most_nodes`
/// nodes.
void inline_functions(const ir::Model& model, ir::Graph& graph, size_t most_nodes = limits::kNodes);

}  // namespace ferrule::passes
