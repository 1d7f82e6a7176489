#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule::passes {

/// Puts a copy of `body` in the place of `node`, which is removed, and returns the new nodes.
///
/// The body's inputs stand for `inputs` (null or left off where omitted), its captures for the
/// node's, and its outputs become the node's own variables, which keep their names and facts.
/// `body` may be one of the node's subgraphs. A sorted graph stays sorted if the body is.
std::vector<ir::Node*> splice(ir::Graph& graph, ir::Node* node, const ir::Graph& body,
                              std::span<ir::Variable* const> inputs = {});

}  // namespace ferrule::passes
