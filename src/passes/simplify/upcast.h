// Computing float16 and bfloat16 models in float32.
#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

class Rewriter;

/// Makes every float16 and bfloat16 node of a simplified graph compute in float32, and pass its
/// results on unrounded. Values are rounded only at the graph's outputs, by the model's own casts,
/// and for operators that need the very type. Subgraphs get float32 inputs and outputs; call this
/// on each of them afterwards.
void upcast_halves(ir::Graph& graph);

/// The same for the nodes that simplifying would otherwise fold or decompose in 16 bits. Add it
/// before folding. Other nodes are upcast later, because patterns recognise a constant by its value
/// as rounded to the model's type.
void add_early_upcasts(Rewriter& rewriter);

}  // namespace ferrule::passes
