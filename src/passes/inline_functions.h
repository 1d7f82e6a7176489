#pragma once

#include <cstddef>

#include "graph/model.h"

namespace ferrule::passes {

/// Replaces each call of one of the model's functions, in `graph` and its subgraphs, by the
/// function's body. In the default domain a built-in operator wins over a function of its name; in
/// any other the function does. Captures must be bound; afterwards, sort the graph and infer it.
/// Throws if a function calls itself, or if the calls add more than `most_nodes` nodes.
void inline_functions(const ir::Model& model, ir::Graph& graph, size_t most_nodes = 1'000'000);

}  // namespace ferrule::passes
