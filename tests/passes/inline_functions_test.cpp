#include "passes/simplify/inline_functions.h"

#include "base/tensors.h"
#include "ops/interpreter.h"
#include "passes/splice.h"
#include "support/named_graph.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

ir::Function local_function(std::string name, const Names& inputs, const Names& outputs,
                            const std::vector<NamedNode>& nodes, ir::Attributes defaults = {}) {
  ir::Function function{std::move(name), "local", "", named_graph(inputs, outputs, nodes),
                        std::move(defaults)};
  function.body->bind_captures();
  return function;
}

ir::Attribute reference_to(std::string name, std::string reference) {
  return {.name = std::move(name), .reference = std::move(reference)};
}

/// The outputs for the inputs x = 3 and c = `condition`.
std::vector<float> run_inlined(std::vector<ir::Function> functions, const ir::GraphPtr& graph,
                               bool condition = true) {
  graph->bind_captures();
  const Names outputs = names_of(graph->outputs());
  passes::inline_functions({.functions = std::move(functions)}, *graph);
  graph->sort();
  EXPECT_EQ(names_of(graph->outputs()), outputs);
  std::vector<float> results;
  const std::vector<Value> inputs{scalar_tensor(3.0F), scalar_tensor(condition)};
  for (const Value& result : ops::interpret(*graph, inputs)) {
    results.push_back(*result.tensor().data<float>());
  }
  return results;
}

TEST(InlineFunctions, PassesAttributesThroughNestedCallsAndUsesDefaults) {
  const ir::Function scale = local_function(
      "Scale", {"x"}, {"y"},
      {{"Constant", {}, {"k"}, {reference_to("value_float", "by")}}, {"Mul", {"x", "k"}, {"y"}}},
      {{"by", 10.0F}});
  const ir::Function outer = local_function(
      "Outer", {"y"}, {"x"}, {{"local::Scale", {"y"}, {"x"}, {reference_to("by", "factor")}}});
  const auto graph = named_graph(
      {"x", "c"}, {"k", "y"},
      {{"local::Outer", {"x"}, {"k"}, {{"factor", 2.0F}}}, {"local::Outer", {"k"}, {"y"}}});
  EXPECT_THAT(run_inlined({scale, outer}, graph), ::testing::ElementsAre(6, 60));
  EXPECT_EQ(graph->nodes().back().name, "Outer/Scale/Mul");
}

TEST(InlineFunctions, HandlesOutputsThatAreOmittedRepeatedOrInputs) {
  const ir::Function f = local_function("F", {"a"}, {"n", "n", "a", "n", "m"},
                                        {{"Neg", {"a"}, {"n"}}, {"Abs", {"a"}, {"m"}}});
  const auto graph =
      named_graph({"x", "c"}, {"p", "q", "r"}, {{"local::F", {"x"}, {"", "p", "q", "r"}}});
  EXPECT_THAT(run_inlined({f}, graph), ::testing::ElementsAre(-3, 3, -3));
}

TEST(InlineFunctions, OmitsAnInputInsideSubgraphsToo) {
  const ir::Function f = local_function(
      "F", {"c", "a", "top"}, {"y"},
      {named_if("c", "y", named_graph({}, {"t"}, {{"Clip", {"a", "", "top"}, {"t"}}}),
                named_graph({}, {"a"}, {}))});
  const auto graph = named_graph({"x", "c"}, {"p", "q"},
                                 {{"Neg", {"x"}, {"n"}},
                                  {"local::F", {"c", "x"}, {"p"}},
                                  {"local::F", {"c", "x", "n"}, {"q"}}});
  EXPECT_THAT(run_inlined({f}, graph), ::testing::ElementsAre(3, -3));
}

TEST(InlineFunctions, ExpandsGraphsThatACallPassesWithTheirCaptures) {
  // Gives `branch` if c, else -a.
  const ir::Function f =
      local_function("F", {"c", "a"}, {"y"},
                     {{"If",
                       {"c"},
                       {"y"},
                       {reference_to("then_branch", "branch"),
                        {"else_branch", named_graph({}, {"t"}, {{"Neg", {"a"}, {"t"}}})}}}});
  const ir::Function square = local_function("Square", {"a"}, {"y"}, {{"Mul", {"a", "a"}, {"y"}}});
  for (const bool condition : {true, false}) {
    const auto branch = named_graph({}, {"s"}, {{"local::Square", {"a"}, {"s"}}});
    const auto graph = named_graph(
        {"x", "c"}, {"y"},
        {{"Add", {"x", "x"}, {"a"}}, {"local::F", {"c", "x"}, {"y"}, {{"branch", branch}}}});
    EXPECT_EQ(run_inlined({f, square}, graph, condition)[0], condition ? 36 : -3);
  }
}

TEST(InlineFunctions, ChoosesByOverloadAndPrefersBuiltInsOnlyInTheDefaultDomain) {
  std::vector<ir::Function> functions(3,
                                      local_function("Abs", {"a"}, {"y"}, {{"Neg", {"a"}, {"y"}}}));
  functions[1].domain = "";
  functions[2] = local_function("Abs", {"a"}, {"y"}, {{"Add", {"a", "a"}, {"y"}}});
  functions[2].overload = "twice";
  const auto graph = named_graph(
      {"x", "c"}, {"p", "q", "r"},
      {{"local::Abs", {"x"}, {"p"}}, {"Abs", {"x"}, {"q"}}, {"local::Abs", {"x"}, {"r"}}});
  graph->nodes().back().overload = "twice";
  EXPECT_THAT(run_inlined(functions, graph), ::testing::ElementsAre(-3, 3, 6));
}

TEST(InlineFunctions, RejectsRecursionRunawayExpansionAndCallsThatDoNotFit) {
  const auto error = [](const std::vector<ir::Function>& functions, const Names& inputs = {"x"}) {
    const auto graph = named_graph({"x"}, {"y"}, {{"local::F0", inputs, {"y"}}});
    return error_of([&] { passes::inline_functions({.functions = functions}, *graph, 500); });
  };
  const auto calling_twice = [](int caller, int callee) {
    const std::string called = fmt::format("local::F{}", callee);
    return local_function(fmt::format("F{}", caller), {"a"}, {"y"},
                          {{called, {"a"}, {"t"}}, {called, {"t"}, {"y"}}});
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(error({calling_twice(0, 1), calling_twice(1, 0)}), HasSubstr("\"F0\" calls itself"));
  std::vector<ir::Function> doubling;
  for (int i = 0; i < 120; ++i) doubling.push_back(calling_twice(i, i + 1));
  EXPECT_THAT(error(doubling), HasSubstr("nested more than 100 deep"));
  doubling.resize(40);
  EXPECT_THAT(error(doubling), HasSubstr("expand to more than 500 nodes"));
  EXPECT_THAT(error(doubling, {"x", "x"}), HasSubstr("has 2 inputs and 1 outputs, but its body"));
  EXPECT_THAT(error({local_function("F0", {"a"}, {"a"}, {})}, {}), HasSubstr("which is omitted"));
}

TEST(Splice, PutsABranchInThePlaceOfItsNode) {
  const auto graph = named_graph(
      {"x", "c"}, {"z"},
      {{"Abs", {"x"}, {"t"}},
       named_if("c", "y", named_graph({}, {"x"}, {}),
                named_graph({}, {"u"}, {{"Neg", {"x"}, {"t"}}, {"Mul", {"t", "x"}, {"u"}}})),
       {"Add", {"y", "t"}, {"z"}}});
  graph->bind_captures();
  ir::Node* node = graph->find("y")->producer();
  EXPECT_EQ(passes::splice(*graph, node, node->attributes.graph("else_branch")).size(), 2);
  EXPECT_THAT(op_types(*graph), ::testing::ElementsAre("Abs", "Neg", "Mul", "Add"));
  EXPECT_EQ(run_inlined({}, graph)[0], -6);
}

}  // namespace
}  // namespace ferrule::testing
