// Graphs so large that work which is quadratic in their size would not end in time.
#include "graph/constant.h"
#include "quantization/policy/layers.h"
#include "support/test_graph.h"
#include "tools/models.h"
#include "tools/rewrite/declarations.h"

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
  quantization::name_nodes(*graph);
  EXPECT_EQ(graph->nodes().front().name, "node");
  EXPECT_EQ(graph->nodes().back().name, "node#100000");
}

TEST(LargeGraphs, ListTheirWeightsAsInputs) {
  ir::Model model{.graph = std::make_shared<ir::Graph>(), .ir_version = 3};
  const ir::ConstantPtr one = ir::make_constant(Tensor::from<float>({}, {1}));
  for (int i = 0; i < kManyNodes; ++i) model.graph->add_constant("w", one);
  for (int round = 0; round < 2; ++round) tools::list_initializers(model);
  EXPECT_EQ(model.graph->inputs.size(), kManyNodes);
}

TEST(LargeGraphs, GetDeclarationsAmongManyConstants) {
  const ir::Model before{
      .graph = std::make_shared<ir::Graph>(), .ir_version = 7, .opsets = {{"", 13}}};
  Variable* last = nullptr;
  for (int i = 0; i < kManyNodes; ++i) {
    last = before.graph->variable(std::to_string(i));
    const ir::ConstantPtr value = ir::make_constant(Tensor::from<float>({}, {1}));
    before.graph->add_node({.op_type = "Constant", .opset = 13, .attributes = {{"value", value}}},
                           {}, {last});
  }
  before.graph->set_outputs({last});
  ir::Model model = tools::copy_of(before);
  tools::refresh_declarations(model, tools::Analysis(model), before);
  EXPECT_EQ(model.graph->outputs()[0]->declared.value_or(ir::Fact()).type, DataType::Float32);
}

}  // namespace
}  // namespace ferrule::testing
