// Making a graph of a model's operations.
#pragma once

#include "importers/paddlejs/builder.h"

namespace ferrule::paddlejs {

/// The model's weights must be loaded. With `drops_batch`, its shapes are taken to lack the batch
/// that its attributes count. Throws unless every result has its declared shape.
ir::GraphPtr make_graph(const Description& model, bool drops_batch, ShapeRule infer);

}  // namespace ferrule::paddlejs
