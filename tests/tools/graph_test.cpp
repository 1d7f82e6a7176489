#include "ferrule/graph.h"

#include <random>

#include "support/models.h"
#include "tools/compare/compare.h"
#include "tools/compare/difference.h"

namespace ferrule {
namespace {

using ferrule::testing::conv_net;
using ferrule::testing::conv_net_inputs;
using ferrule::testing::fails_with;

TEST(Editor, InsertsAndDeletes) {
  const auto model = conv_net();
  const Values inputs = conv_net_inputs();
  Graph graph(model.bytes());
  const std::string first = graph.get_nodes("Conv").at(0).name();
  Node scale = graph.add_node("scale", "Mul");
  graph.add_initializer("factor", Tensor::from<float>({}, {3}));
  scale.set_inputs({"", "factor"});
  graph.insert_node(first, scale);
  EXPECT_EQ(graph.get_next_nodes(first), std::vector{scale});
  EXPECT_FALSE(model.gives(inputs, graph.run(inputs)));

  graph.del_node("scale");
  EXPECT_TRUE(model.runs_on(build(graph.to_bytes()), inputs));
  EXPECT_THAT([&] { scale.inputs(); }, fails_with(Error::Kind::InvalidArgument, "deleted"));
}

TEST(Editor, FreesASizePastANodeThatIsKept) {
  Graph graph(conv_net().bytes());
  graph.add_placeholder("tokens", {.kind = Value::Kind::Tensor,
                                   .element_type = DataType::Float32,
                                   .shape = std::vector<Axis>{{.size = 1}, {.size = 4}}});
  graph.add_initializer("count", Tensor::from<float>({}, {4}));
  graph.add_node("scale", "Div").set_inputs({"tokens", "count"});
  graph.set_outputs({"scale"});
  EXPECT_THAT([&] { graph.free_dimension("tokens", 1, "length"); },
              fails_with(Error::Kind::Unsupported, "scale"));
  graph.free_dimension("tokens", 1, "length", {"scale"});
  EXPECT_EQ(graph.describe("scale").type.shape->at(1).name, "length");
}

// Whatever the edits, the graph either saves as a model that opens, or says why it cannot.
TEST(Editor, SurvivesRandomEdits) {
  const auto model = conv_net();
  size_t saved = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 numbers(seed);
    Graph graph(model.bytes());
    std::vector<Node> nodes = graph.get_nodes();
    nodes.push_back(graph.get_nodes("Placeholder").at(0));
    nodes.push_back(graph.get_nodes("Initializer").at(0));
    const auto any = [&] { return nodes[numbers() % nodes.size()]; };
    const auto tensor = [&] { return any().outputs().at(0); };
    const auto fresh = [&] { return std::to_string(numbers() % 20); };
    const auto added = [&] { return nodes.emplace_back(graph.add_node(fresh(), "Neg")); };
    const std::vector<std::function<void()>> edits{
        [&] { graph.insert_node(any().name(), added()); },
        [&] { graph.insert_node(any().name(), any(), 0, Graph::Side(numbers() % 2)); },
        [&] { graph.del_node(any().name()); },
        [&] { graph.replace(any().name(), numbers() % 2 == 0 ? any() : added()); },
        [&] { any().set_outputs({tensor(), fresh()}); },
        [&] { graph.connection(any().name(), 0, any().name(), 0); },
        [&] { graph.rename(tensor(), fresh()); },
        [&] { any().set_name(fresh()); },
        [&] { graph.add_output(tensor()); },
        [&] { graph.replace_pattern("Neg(x)", "x"); },
        [&] { graph.cleanup(); },
        [&] { seed % 20 == 0 ? graph.simplify({.notice = [](const std::string&) {}}) : void(); }};
    for (int step = 0; step < 25; ++step) {
      std::vector<std::byte> bytes;
      try {
        edits[numbers() % edits.size()]();
        bytes = graph.to_bytes();
      } catch (const Error&) {
        continue;
      }
      ++saved;
      EXPECT_EQ(Graph(bytes).to_bytes().size(), bytes.size()) << seed;
    }
  }
  EXPECT_GT(saved, 300);
}

TEST(EngineRun, ShowsOnlyTheModelsOwnValues) {
  const auto image = std::pair(conv_net(), conv_net_inputs(2));
  const auto text = std::pair(testing::transformer(), testing::transformer_inputs(2));
  for (const auto& [model, inputs] : {image, text}) {
    const tools::EngineRun fused(build(model.bytes()));
    const tools::ReferenceRun reference(fused.model(), "reference");
    const tools::Comparison comparison(reference, fused, inputs, {.tolerance = 1e-4});
    EXPECT_EQ(comparison.first_to_diverge(), nullptr);
    EXPECT_GT(comparison.rows().size(), 3);
    EXPECT_LT(comparison.rows().size(), reference.graph().nodes().size());
  }
}

TEST(Difference, TellsLargeIntegersApart) {
  const auto integer = [](int64_t value) { return Value(Tensor::from<int64_t>({1}, {value})); };
  constexpr int64_t kLarge = int64_t{1} << 60;
  EXPECT_TRUE(tools::difference(integer(kLarge), integer(kLarge + 1)).exceeds(std::nullopt));
  EXPECT_FALSE(tools::difference(integer(kLarge), integer(kLarge)).exceeds(std::nullopt));
}

}  // namespace
}  // namespace ferrule
