#include "graph/pattern.h"

#include <cmath>

#include "support/named_graph.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ir::Match;
using ir::Pattern;

bool matches(const Pattern& pattern, Variable* root) {
  return Match::find(pattern, root, [](const Match&) { return true; });
}

/// What `part` stands for in each way that `pattern` matches.
std::vector<Variable*> every_binding(const Pattern& pattern, const Pattern& part, Variable* root) {
  std::vector<Variable*> found;
  Match::find(pattern, root, [&](const Match& match) {
    found.push_back(match[part]);
    return false;
  });
  return found;
}

TEST(Pattern, BindsACopyToOneVariable) {
  TestGraph g;
  Variable* a = g.input({2});
  Variable* b = g.input({2});
  const Pattern x;
  const Pattern swish = x * Pattern::op("Sigmoid", {x});
  EXPECT_EQ(every_binding(swish, x, g("Mul", {g("Sigmoid", {a}), a})), std::vector{a});
  EXPECT_FALSE(matches(swish, g("Mul", {g("Sigmoid", {a}), b})));
  EXPECT_FALSE(matches(swish, a));
  EXPECT_TRUE(matches(x - Pattern(), g("Sub", {a, a})));
}

TEST(Pattern, SwapsOnlyTheOperandsOfAddAndMul) {
  TestGraph g;
  Variable* a = g.input({2});
  Variable* b = g.input({2});
  const Pattern x;
  EXPECT_EQ(every_binding(x + Pattern(), x, g("Add", {a, b})), (std::vector{a, b}));
  EXPECT_EQ(every_binding(x * Pattern(), x, g("Mul", {a, b})), (std::vector{a, b}));
  EXPECT_EQ(every_binding(x - Pattern(), x, g("Sub", {a, b})), std::vector{a});
  EXPECT_EQ(every_binding(x / Pattern(), x, g("Div", {a, b})), std::vector{a});
}

TEST(Pattern, SwapsOperandsThatItListsOnlyInPart) {
  TestGraph g;
  Variable* a = g.input({2});
  Variable* b = g.input({2});
  Variable* c = g.input({2});
  Variable* root = g("Sub", {g("Add", {a, b}), c});
  const Pattern x;
  const Pattern y;
  EXPECT_EQ(every_binding(Pattern::op_starting("Add", {x}) - y, x, root), (std::vector{a, b}));
  EXPECT_EQ(every_binding(Pattern::op_starting("Add", {}) - y, y, root), std::vector{c});
}

TEST(Pattern, BacktracksIntoEarlierChoices) {
  TestGraph g;
  Variable* a = g.input({2});
  Variable* b = g.input({2});
  const Pattern x;
  const Pattern y;
  EXPECT_EQ(every_binding((x + y) / x, y, g("Div", {g("Add", {a, b}), b})), std::vector{a});
}

TEST(Pattern, TriesAlternativesInOrderAndForgetsThoseNotTaken) {
  TestGraph g;
  Variable* a = g.input({2});
  Variable* root = g("Neg", {a});
  const Pattern x;
  const Pattern negative = Pattern::op("Neg", {x});
  EXPECT_EQ(every_binding(negative | x, x, root), (std::vector{a, root}));
  EXPECT_EQ(every_binding(negative | x, negative, root), (std::vector<Variable*>{root, nullptr}));
}

TEST(Pattern, CountsInputsAndMindsDomainsAndOutputs) {
  TestGraph g;
  Variable* a = g.input({2, 2});
  Variable* six = g.scalar(6, DataType::Float32);
  const Pattern x;
  EXPECT_TRUE(matches(Pattern::op("Clip", {x}), g("Clip", {a, nullptr, nullptr})));
  EXPECT_FALSE(matches(Pattern::op("Clip", {x}), g("Clip", {a, nullptr, six})));
  EXPECT_TRUE(matches(Pattern::op_starting("Clip", {x}), g("Clip", {a, nullptr, six})));
  EXPECT_FALSE(matches(Pattern::op("Clip", {x, Pattern(), 6.0}), g("Clip", {a, nullptr, six})));

  Variable* linear = g("ferrule::Linear", {a, a});
  EXPECT_TRUE(matches(Pattern::op("ferrule::Linear", {x, x}), linear));
  EXPECT_FALSE(matches(Pattern::op("Linear", {x, x}), linear));

  const auto halves = g.multi("Split", {a}, 2, {{"num_outputs", 2}});
  EXPECT_TRUE(matches(Pattern::op("Split", {x}), halves[0]));
  EXPECT_FALSE(matches(Pattern::op("Split", {x}), halves[1]));
  g.outputs({halves[1]});
  EXPECT_FALSE(matches(Pattern::op("Split", {x}), halves[0]));

  const ir::Node* old =
      g.add({"Add", "", 6, "", {{"broadcast", 1}, {"axis", 0}}}, {a, g.input({2})});
  EXPECT_FALSE(matches(x + Pattern(), old->output()));
}

TEST(Pattern, MatchesNumbersUpToTheirTypesRounding) {
  TestGraph g;
  const double root = std::sqrt(2.0);
  EXPECT_TRUE(matches(root, g.scalar(1.414214, DataType::Float32)));
  EXPECT_TRUE(matches(root, g.scalar(root, DataType::Float16)));
  EXPECT_TRUE(matches(-HUGE_VAL, g.scalar(-HUGE_VAL, DataType::Float32)));
  EXPECT_FALSE(matches(root, g.scalar(1.4142, DataType::Float32)));
  EXPECT_FALSE(matches(root, g.scalar(1.414214, DataType::Float64)));
  EXPECT_FALSE(matches(1.0, g.scalar(1.0000001, DataType::Float32)));
  EXPECT_FALSE(matches(1.0, g.scalar(NAN, DataType::Float32)));
  EXPECT_FALSE(matches(1.0, g.scalar(1, DataType::Int64)));
  EXPECT_FALSE(matches(1.0, g.constant(Tensor::from<float>({1}, {1}))));
}

TEST(Pattern, TellsConstantsScalarsAndConditions) {
  TestGraph g;
  EXPECT_TRUE(matches(Pattern::constant(), g.weights({2})));
  EXPECT_FALSE(matches(Pattern::constant(), g.input({2})));
  EXPECT_FALSE(matches(Pattern::scalar(), g.weights({2})));
  const Pattern number = Pattern::scalar();
  EXPECT_TRUE(Match::find(number, g.scalar(2.5, DataType::Float16),
                          [&](const Match& match) { return match.number(number) == 2.5; }));
  const Pattern doubles =
      Pattern::constant().where([](const Variable& v) { return v.fact.type == DataType::Float64; });
  EXPECT_TRUE(matches(doubles, g.scalar(1, DataType::Float64)));
  EXPECT_FALSE(matches(doubles, g.scalar(1, DataType::Float32)));
  EXPECT_FALSE(matches(doubles, g.input({}, DataType::Float64)));
}

TEST(Pattern, AsksAConditionOnlyOfWhatHasMatched) {
  TestGraph g;
  Variable* a = g.input({2});
  Variable* negative = g("Neg", {a});
  std::vector<const Variable*> asked;
  const Pattern inner = Pattern::op("Neg", {Pattern()}).where([&](const Variable& v) {
    asked.push_back(&v);
    return true;
  });
  EXPECT_TRUE(matches(inner + Pattern(), g("Add", {a, negative})));
  EXPECT_EQ(asked, std::vector<const Variable*>{negative});
}

TEST(Pattern, SwallowsNothingThatIsNeededElsewhere) {
  const Pattern pattern = Pattern::op("Exp", {Pattern::op("Neg", {Pattern()})});
  const auto matches_with = [&](const Names& outputs, const NamedNode& other) {
    const ir::GraphPtr graph =
        named_graph({"x", "c"}, outputs, {{"Neg", {"x"}, {"t"}}, {"Exp", {"t"}, {"y"}}, other});
    graph->bind_captures();
    return matches(pattern, graph->find("y"));
  };
  const auto reading_t = [] { return named_graph({}, {"u"}, {{"Abs", {"t"}, {"u"}}}); };
  EXPECT_TRUE(matches_with({"y", "z"}, {"Add", {"x", "y"}, {"z"}}));
  EXPECT_FALSE(matches_with({"t", "z"}, {"Add", {"x", "y"}, {"z"}}));
  EXPECT_FALSE(matches_with({"z"}, {"Add", {"t", "y"}, {"z"}}));
  EXPECT_FALSE(matches_with({"y", "z"}, named_if("c", "z", reading_t(), reading_t())));
}

TEST(Pattern, SwallowsNothingThatStandsForALeaf) {
  TestGraph g;
  Variable* negative = g("Neg", {g.input({2})});
  Variable* root = g("Add", {negative, negative});
  const Pattern inner = Pattern::op("Neg", {Pattern()});
  EXPECT_FALSE(matches(inner + Pattern(), root));
  EXPECT_TRUE(matches(inner + inner, root));
}

TEST(Pattern, ListsTheTypesOfItsRoot) {
  const Pattern x;
  EXPECT_EQ((x * 2.0 | x / 2.0 | x * x).root_types(), (Names{"Mul", "Div"}));
  EXPECT_EQ(
      Pattern::op("ferrule::Conv", {}).where([](const Variable&) { return true; }).root_types(),
      Names{"Conv"});
  EXPECT_EQ((x * x | x).root_types(), Names{});
}

}  // namespace
}  // namespace ferrule::testing
