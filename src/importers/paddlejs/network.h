// Making a graph of a model's operations.
#pragma once

#include "graph/graph.h"
#include "importers/paddlejs/description.h"

namespace ferrule::paddlejs {

/// The model's weights must be loaded. With `drops_batch`, the file's shapes are assumed to omit
/// the batch axis, although its axis attributes count it. Throws unless every result has its
/// declared shape.
ir::GraphPtr make_graph(const Description& model, bool drops_batch);

}  // namespace ferrule::paddlejs
