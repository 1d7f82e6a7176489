#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// An integer attribute. With 1, a back end of a lower precision keeps the node in float32.
/// Whatever a rewrite makes of a product takes it over.
constexpr const char* kWideMark = "wide";

inline bool is_marked_wide(const ir::Node& node) { return node.attributes.is_nonzero(kWideMark); }

/// `attributes`, with that mark if `is_wide`.
inline ir::Attributes marked_wide_if(bool is_wide, ir::Attributes attributes = {}) {
  if (is_wide) attributes.set(kWideMark, 1);
  return attributes;
}

/// Makes the fused operators of ops/fused/fused.h in a simplified graph, for float32: every
/// convolution and matrix product with constant weights becomes one, with whatever bias, residual
/// and activation follow it. Does not enter subgraphs.
void fuse(ir::Graph& graph);

}  // namespace ferrule::passes
