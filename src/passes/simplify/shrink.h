#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

struct ShrinkOptions {
  /// The model's version of the default domain.
  int opset = 0;
  /// Whether it may take a few more bytes, or a copy of a shared weight, to save a node.
  bool may_grow = true;
};

/// simplify() for a graph that is to be written as ONNX again: it makes only operators that the
/// opset has, and aims at few nodes and a small file. The graph must be as for simplify(), but may
/// have operators that Ferrule lacks.
void shrink(ir::Graph& graph, const ShrinkOptions& options);

}  // namespace ferrule::passes
