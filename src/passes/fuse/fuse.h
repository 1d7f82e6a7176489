#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

/// An integer attribute. With 1, a back end of a lower precision keeps the node in float32. A
/// rewrite must copy it to whatever replaces a MatMul or a convolution.
constexpr const char* kFp32Mark = "keep_fp32";

inline bool is_marked_fp32(const ir::Node& node) { return node.attributes.is_nonzero(kFp32Mark); }

/// `attributes`, with that mark if `is_fp32`.
inline ir::Attributes marked_fp32_if(bool is_fp32, ir::Attributes attributes = {}) {
  if (is_fp32) attributes.set(kFp32Mark, 1);
  return attributes;
}

/// Makes the fused operators of ops/fused/fused.h in a simplified graph, for float32: every
/// convolution and MatMul with constant weights becomes one, with whatever bias, residual
/// and activation follow it. Does not enter subgraphs.
void fuse(ir::Graph& graph);

/// After fuse(), for a back end with elastic steps: turns attention over a Concat of past and new
/// tokens into the operators of ops/attention/cached.h.
void fuse_caches(ir::Graph& graph);

}  // namespace ferrule::passes
