// Graphs so large that work which is quadratic in their size would not end in time.
#include "engine/precision/layers.h"
#include "support/test_graph.h"
#include "tools/models.h"

namespace ferrule::testing {
namespace {

constexpr int kManyNodes = 100'000;

/// A chain of nodes that all have the name "n", and whose outputs' names are not UTF-8.
ir::GraphPtr chain_of_namesakes() {
  auto graph = std::make_shared<ir::Graph>();
  Variable* x = graph->inputs.emplace_back(graph->variable("x"));
  for (int i = 0; i < kManyNodes; ++i) {
    Variable* y = graph->variable("\xff" + std::to_string(i));
    graph->add_node({.op_type = "Neg", .opset = 13, .name = "n"}, {x}, {y});
    x = y;
  }
  graph->set_outputs({x});
  return graph;
}

TEST(LargeGraphs, GetTidyNames) {
  const ir::GraphPtr graph = chain_of_namesakes();
  tools::tidy_names(*graph);
  EXPECT_EQ(graph->nodes().front().name, "n");
  EXPECT_EQ(graph->nodes().back().name, "n_99999");
}

TEST(LargeGraphs, GetNamesForTheirLayers) {
  const ir::GraphPtr graph = chain_of_namesakes();
  engine::name_nodes(*graph);
  EXPECT_EQ(graph->nodes().front().name, "node");
  EXPECT_EQ(graph->nodes().back().name, "node#100000");
}

}  // namespace
}  // namespace ferrule::testing
