#include "passes/simplify.h"

#include "ops/inference.h"

namespace ferrule::passes {

void simplify(ir::Graph& graph) {
  graph.prune();
  ops::infer_graph(graph);
}

}  // namespace ferrule::passes
