#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/interpreter.h"
#include "support/named_graph.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ir::Fact;

/// The facts of the outputs as text, with "?" for each size that is not known.
Names inferred_outputs(const ir::GraphPtr& graph, const std::vector<Fact>& inputs) {
  graph->bind_captures();
  for (size_t i = 0; i < inputs.size(); ++i) graph->inputs[i]->fact = inputs[i];
  ops::infer_graph(*graph);
  Names texts;
  for (const Variable* output : graph->outputs()) {
    std::string& text = texts.emplace_back(to_string(output->fact));
    for (size_t i = 0; (i = text.find('?', i)) != std::string::npos; ++i) {
      text.erase(i + 1, text.find_first_not_of("0123456789", i + 1) - i - 1);
    }
  }
  return texts;
}

Fact floats(ir::Dims shape) { return Fact::tensor(DataType::Float32, std::move(shape)); }

/// Each iteration keeps `a`, appends `x` to `b`, and gives out `x` and `b`'s nonzero places.
ir::GraphPtr growing_loop() {
  const auto body = named_graph({"i", "go", "a", "b"}, {"go", "a2", "b2", "x", "places"},
                                {{"Neg", {"a"}, {"a2"}},
                                 {"Concat", {"b", "x"}, {"b2"}, {{"axis", 0}}},
                                 {"NonZero", {"b"}, {"places"}}});
  ir::GraphPtr graph =
      named_graph({"trips", "x"}, {"p", "q", "r", "s"},
                  {{"Loop", {"trips", "", "x", "x"}, {"p", "q", "r", "s"}, {{"body", body}}}});
  graph->bind_captures();
  return graph;
}

TEST(Loop, StatesOnlyWhatNoIterationChanges) {
  const Fact trips = Fact::of(ir::make_constant(scalar_tensor<int64_t>(4)));
  EXPECT_THAT(inferred_outputs(growing_loop(), {trips, floats({Dim::symbol("n"), 3})}),
              ::testing::ElementsAre("float32[n x 3]", "float32[? x 3]", "float32[4 x n x 3]",
                                     "int64[4 x 2 x ?]"));
}

TEST(Loop, FollowsAChangeThroughAChainOfCarriedValues) {
  Names inputs{"i", "go"};
  Names outputs{"go", "grown"};
  Names given{"trips", ""};
  Names results;
  for (int i = 0; i < 9; ++i) {
    inputs.push_back(fmt::format("s{}", i));
    if (i < 8) outputs.push_back(inputs.back());
    given.emplace_back("x");
    results.push_back(fmt::format("y{}", i));
  }
  const auto body =
      named_graph(inputs, outputs, {{"Concat", {"s0", "s0"}, {"grown"}, {{"axis", 0}}}});
  const auto graph =
      named_graph({"trips", "x"}, {"y8"}, {{"Loop", given, results, {{"body", body}}}});
  EXPECT_THAT(inferred_outputs(graph, {Fact::tensor(DataType::Int64), floats({2})}),
              ::testing::ElementsAre("float32"));
}

TEST(Loop, InfersDeepNestsInReasonableWork) {
  auto body =
      named_graph({"i", "go", "a"}, {"go", "b"}, {{"Concat", {"a", "a"}, {"b"}, {{"axis", 0}}}});
  for (int depth = 0; depth < 40; ++depth) {
    body = named_graph({"i", "go", "a"}, {"go", "b"},
                       {{"Loop", {"i", "go", "x"}, {"b"}, {{"body", body}}}});
  }
  const auto graph =
      named_graph({"trips", "x"}, {"y"}, {{"Loop", {"trips", "", "x"}, {"y"}, {{"body", body}}}});
  EXPECT_THAT(inferred_outputs(graph, {Fact::tensor(DataType::Int64), floats({2})}),
              ::testing::ElementsAre("value"));
}

TEST(Loop, GivesTypedAndShapedOutputsWithoutIterations) {
  const Tensor x = random_tensor({2, 3}, 1);
  const auto y = ops::interpret(*growing_loop(), std::vector<Value>{scalar_tensor<int64_t>(0), x});
  EXPECT_TRUE(close(y[1].tensor(), x));
  EXPECT_TRUE(close(y[2].tensor(), Tensor(DataType::Float32, {0, 2, 3})));
  EXPECT_TRUE(close(y[3].tensor(), Tensor(DataType::Int64, {0, 2, 0})));
}

TEST(Loop, RejectsLayersThatChangeShape) {
  const std::vector<Value> inputs{scalar_tensor<int64_t>(2), random_tensor({2, 3}, 1)};
  EXPECT_THAT(error_of([&] { ops::interpret(*growing_loop(), inputs); }),
              ::testing::HasSubstr("the first is 2x6 and number 1 is 2x12"));
}

TEST(If, StatesWhatBothBranchesShareUnlessItsConditionIsKnown) {
  const auto infer = [](const Fact& condition) {
    const auto doubled = named_graph({}, {"t"}, {{"Concat", {"x", "x"}, {"t"}, {{"axis", 1}}}});
    const auto graph =
        named_graph({"c", "x"}, {"y"}, {named_if("c", "y", named_graph({}, {"x"}, {}), doubled)});
    return inferred_outputs(graph, {condition, floats({Dim::symbol("n"), 3})})[0];
  };
  EXPECT_EQ(infer(Fact::tensor(DataType::Bool)), "float32[n x ?]");
  EXPECT_EQ(infer(Fact::of(ir::make_constant(scalar_tensor(true)))), "float32[n x 3]");
  EXPECT_EQ(infer(Fact::of(ir::make_constant(scalar_tensor(false)))), "float32[n x 6]");
}

TEST(If, RejectsBadConditionsAndBranches) {
  const auto error = [](const Tensor& condition, const ir::GraphPtr& branch) {
    return error_of([&] {
      run_operator("If", {condition}, {{"then_branch", branch}, {"else_branch", branch}});
    });
  };
  const auto one = named_graph({}, {"t"}, {{"Constant", {}, {"t"}, {{"value_int", 1}}}});
  EXPECT_THAT(error(Tensor(DataType::Bool, {2}), one), ::testing::HasSubstr("must be one bool"));
  EXPECT_THAT(error(scalar_tensor(true), named_graph({}, {}, {})),
              ::testing::HasSubstr("its then_branch must have 0 inputs and 1 outputs"));
}

TEST(Scan, GivesShapedOutputsForAnEmptyAxis) {
  const auto body =
      named_graph({"sum", "row"}, {"next", "next"}, {{"Add", {"sum", "row"}, {"next"}}});
  const Tensor start = random_tensor({3}, 1);
  const auto y = run_operator(
      "Scan", {start, Tensor(DataType::Float32, {0, 3})},
      {{"body", body}, {"num_scan_inputs", 1}, {"scan_output_axes", std::vector<int64_t>{-1}}}, 2);
  EXPECT_TRUE(close(y[0].tensor(), start));
  EXPECT_TRUE(close(y[1].tensor(), Tensor(DataType::Float32, {3, 0})));
}

TEST(SequenceMap, DoesNotClaimOneSizeForItemsThatDependOnData) {
  const auto body = named_graph({"item"}, {"places"}, {{"NonZero", {"item"}, {"places"}}});
  const auto graph = named_graph({"items", "i", "j"}, {"a", "b"},
                                 {{"SequenceMap", {"items"}, {"mapped"}, {{"body", body}}},
                                  {"SequenceAt", {"mapped", "i"}, {"a"}},
                                  {"SequenceAt", {"mapped", "j"}, {"b"}}});
  EXPECT_THAT(inferred_outputs(graph, {Fact::sequence(floats({4}))}),
              ::testing::Each("int64[1 x ?]"));
  EXPECT_FALSE(same(graph->find("a")->fact.shape.value(), graph->find("b")->fact.shape.value()));
}

}  // namespace
}  // namespace ferrule::testing
