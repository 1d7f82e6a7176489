#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// Rewrites that hold on every device and make only standard operators: constant folding, removal
/// of what does nothing, composites decomposed, batch norm folded, and LayerNorm, GELU and the
/// like recognised. Reaches into subgraphs, and leaves every fact set.
///
/// The graph must be sorted, with model functions inlined and the facts of its inputs set. Those
/// facts are relied on, so whoever runs the result must enforce them; in particular two sizes
/// share a symbol only if they are checked to be equal. Inputs and outputs keep their order.
///
/// `has_elastic_steps` says that the back end runs the operators of ops/attention/cached.h, which
/// attention operators then become in place of their decomposition.
void simplify(ir::Graph& graph, bool has_elastic_steps = false);

/// The part of simplify() that a back end needs: it folds constants and decomposes composites.
void fold(ir::Graph& graph);

/// Tells a subgraph of `node` what is known of its inputs and captures.
void pass_facts_in(const ir::Node& node, ir::Graph& body);

}  // namespace ferrule::passes
