#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/interpreter.h"
#include "support/named_graph.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

/// y = c ? (c ? -a : b) : b, and a dead read of `unused` one level down.
ir::GraphPtr nested_branches() {
  const ir::GraphPtr inner =
      named_graph({}, {"u"},
                  {{"Abs", {"unused"}, {"dead"}},
                   named_if("c", "u", named_graph({}, {"v"}, {{"Neg", {"a"}, {"v"}}}),
                            named_graph({}, {"b"}, {}))});
  ir::GraphPtr graph =
      named_graph({"c", "x", "b"}, {"y"},
                  {named_if("c", "y", inner, named_graph({}, {"w"}, {{"Identity", {"b"}, {"w"}}})),
                   {"Relu", {"x"}, {"a"}},
                   {"Exp", {"x"}, {"unused"}}});
  graph->bind_captures();
  graph->sort();
  return graph;
}

float run_branches(const ir::Graph& graph, bool condition) {
  const std::vector<Value> inputs{scalar_tensor(condition), scalar_tensor(2.0F),
                                  scalar_tensor(5.0F)};
  return *ops::interpret(graph, inputs)[0].tensor().data<float>();
}

TEST(Graph, SortsProducersFirstAndLeavesASortedGraphAlone) {
  const auto graph = named_graph(
      {"x"}, {"y"}, {{"C", {"a", "", "b"}, {"y"}}, {"B", {"a"}, {"b"}}, {"A", {"x"}, {"a"}}});
  graph->sort();
  EXPECT_THAT(op_types(*graph), ElementsAre("A", "B", "C"));
  const auto sorted = named_graph(
      {"x"}, {"y"}, {{"B", {"x"}, {"b"}}, {"A", {"x"}, {"a"}}, {"C", {"a", "b"}, {"y"}}});
  sorted->sort();
  EXPECT_THAT(op_types(*sorted), ElementsAre("B", "A", "C"));
}

TEST(Graph, SortsAChainTooLongForTheCallStack) {
  constexpr int kLength = 50'000;
  ir::Graph graph;
  Variable* made = graph.variable("y");
  graph.set_outputs({made});
  for (int i = 0; i < kLength; ++i) {
    Variable* read = graph.add_variable("v");
    graph.add_node({.op_type = "Neg"}, {read}, {std::exchange(made, read)});
  }
  graph.inputs = {made};
  graph.sort();
  EXPECT_EQ(graph.nodes().front().input(0), made);
  EXPECT_EQ(graph.nodes().back().output()->name(), "y");
}

TEST(Graph, NamesWhatMakesItInvalid) {
  const auto error = [](const std::vector<NamedNode>& nodes) {
    return error_of([&] { named_graph({"x"}, {"y"}, nodes)->sort(); });
  };
  EXPECT_THAT(error({{"A", {"z"}, {"y"}}, {"B", {"y"}, {"z"}}}), HasSubstr("a cycle through"));
  EXPECT_THAT(error({{"A", {"y"}, {"y"}}}), HasSubstr("a cycle through"));
  EXPECT_THAT(error({{"A", {"z"}, {"y"}}}), HasSubstr("reads \"z\", which no node"));
  EXPECT_THAT(error({}), HasSubstr("no node makes the output \"y\""));
  EXPECT_THAT(error({{"A", {}, {"y", "x"}}}), HasSubstr("the input \"x\" is also written"));
  EXPECT_THAT(error({{"A", {}, {"y"}}, {"B", {}, {"y"}}}), HasSubstr("\"y\" is defined twice"));
  EXPECT_THAT(error({{"A", {}, {"y", "y"}}}), HasSubstr("\"y\" is defined twice"));
}

TEST(Graph, KeepsUsesRightThroughEdits) {
  const auto graph =
      named_graph({"x", "z"}, {"b"}, {{"A", {"x", "x", "x"}, {"a"}}, {"B", {"x", "a"}, {"b"}}});
  ir::Node* first = &graph->nodes().front();
  graph->set_operand(first, 0, graph->find("z"));
  graph->set_operand(first, 2, nullptr);
  EXPECT_THAT(names_of(first->inputs()), ElementsAre("z", "x", ""));
  ASSERT_EQ(graph->find("x")->uses().size(), 2);
  for (const ir::Use& use : graph->find("x")->uses()) {
    EXPECT_EQ(use.node->operands()[use.operand]->name(), "x");
  }
  graph->remove(first);
  EXPECT_EQ(graph->find("x")->uses().size(), 1);
  EXPECT_TRUE(graph->find("z")->uses().empty());
  EXPECT_EQ(graph->find("a")->producer(), nullptr);
}

TEST(Graph, PrunesWhatNoOutputNeedsButKeepsInputs) {
  const auto graph =
      named_graph({"x", "idle"}, {"y"},
                  {{"A", {"x", "w"}, {"a"}}, {"B", {"a"}, {"b"}}, {"C", {"x"}, {"y", "spare"}}});
  graph->find("w")->initializer = ir::make_constant(scalar_tensor(1.0F));
  graph->prune();
  EXPECT_THAT(op_types(*graph), ElementsAre("C"));
  EXPECT_THAT(names_of(graph->variables()), UnorderedElementsAre("x", "idle", "y", "spare"));
  EXPECT_EQ(graph->find("w"), nullptr);
}

TEST(Graph, ReplacingAnOutputKeepsEveryPublicName) {
  for (const char* to : {"a", "x", "z"}) {
    const auto graph = named_graph({"x"}, {"y", "z", "y"},
                                   {{"A", {"x"}, {"a"}}, {"Z", {"a"}, {"z"}}, {"Y", {"a"}, {"y"}}});
    const Variable* source = graph->find(to);
    graph->replace(graph->find("y"), graph->find(to));
    graph->sort();
    graph->prune();
    EXPECT_THAT(names_of(graph->inputs), ElementsAre("x"));
    EXPECT_THAT(names_of(graph->outputs()), ElementsAre("y", "z", "y"));
    const Variable* y = graph->outputs()[0];
    EXPECT_EQ(y->producer()->is("Identity") ? y->producer()->input(0) : y, source);
    EXPECT_THAT(op_types(*graph), ::testing::Not(::testing::Contains("Y")));
  }
}

TEST(Graph, CapturesNamesFromAnyDepth) {
  const auto graph = nested_branches();
  EXPECT_THAT(names_of(graph->nodes().back().captures()),
              UnorderedElementsAre("a", "b", "c", "unused"));
  EXPECT_EQ(graph->deep_node_count(), 7);
  EXPECT_EQ(run_branches(*graph, true), -2);
  EXPECT_EQ(run_branches(*graph, false), 5);
}

TEST(Graph, PrunesCapturesThatOnlyDeadNodesRead) {
  const auto graph = nested_branches();
  graph->prune();
  EXPECT_THAT(op_types(*graph), ElementsAre("Relu", "If"));
  EXPECT_THAT(names_of(graph->nodes().back().captures()), UnorderedElementsAre("a", "b", "c"));
  EXPECT_EQ(run_branches(*graph, true), -2);
  EXPECT_EQ(run_branches(*graph, false), 5);
}

TEST(Graph, ReplacesWhatSubgraphsRead) {
  const auto graph = nested_branches();
  graph->replace(graph->find("a"), graph->find("b"));
  graph->prune();
  EXPECT_EQ(run_branches(*graph, true), -5);
}

TEST(Graph, ClonesShareNoSubgraph) {
  auto graph = nested_branches();
  const ir::GraphPtr copy = graph->clone();
  graph->prune();
  EXPECT_EQ(copy->deep_node_count(), 7);
  graph.reset();
  EXPECT_EQ(run_branches(*copy, true), -2);
}

TEST(Graph, KeepsNamesUnique) {
  ir::Graph graph;
  Variable* first = graph.add_variable("x");
  graph.variable("x~1");
  EXPECT_EQ(graph.add_variable("x")->name(), "x~2");
  EXPECT_FALSE(graph.add_variable("")->name().empty());
  EXPECT_THAT(error_of([&] { graph.rename(first, "x~1"); }), HasSubstr("already has"));
  graph.rename(first, "y");
  EXPECT_EQ(graph.find("y"), first);
  EXPECT_EQ(graph.find("x"), nullptr);
}

TEST(Graph, SaysThatANodeRunsChannelsLastOnlyIfItDoes) {
  const auto description = [](int64_t mark) {
    const auto graph =
        named_graph({"x"}, {"y"}, {{"A", {"x"}, {"y"}, {{ir::kChannelsLastMark, mark}}}});
    return graph->nodes().front().describe();
  };
  EXPECT_EQ(description(0), "the A node that makes \"y\"");
  EXPECT_THAT(description(1), HasSubstr("runs in NHWC"));
}

TEST(Graph, BindsAndReplacesVeryManyCapturesAndOutputs) {
  constexpr size_t kCount = 100'000;
  Names names;
  std::vector<NamedNode> nodes;
  for (size_t i = 0; i < kCount; ++i) {
    nodes.push_back({"Neg", {"x"}, {names.emplace_back(fmt::format("v{}", i))}});
  }
  const ir::GraphPtr body = named_graph({}, names, {});
  nodes.push_back({"A", {}, {"a"}, {{"body", body}}});
  const auto graph = named_graph({"x"}, names, nodes);
  graph->bind_captures();
  EXPECT_EQ(names_of(graph->nodes().back().captures()), names);

  for (const std::string& name : names) {
    Variable* other = graph->add_variable("other");
    graph->add_node({.op_type = "Abs"}, graph->inputs, {other});
    graph->replace(graph->find(name), other);
  }
  EXPECT_EQ(names_of(graph->outputs()), names);
  EXPECT_TRUE(graph->outputs().back()->producer()->is("Abs"));
}

}  // namespace
}  // namespace ferrule::testing
