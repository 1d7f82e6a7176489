// The parts of a Concat, Split or Slice inside their whole.
#include <algorithm>
#include <random>

#include "base/tensors.h"
#include "ops/interpreter.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ops::Variables;

int64_t channels_of(const Variable* x) { return x->fact.sizes()[1]; }

Variable* conv(TestGraph& g, Variable* x, int64_t filters, int64_t side = 1, int64_t groups = 1,
               int64_t dilation = 1) {
  const int64_t depth = channels_of(x) / groups;
  const float size = 2 / std::sqrt(static_cast<float>(depth * side * side));
  return g("Conv", {x, g.weights({filters, depth, side, side}, -size, size), g.weights({filters})},
           {{"pads", Integers(4, side / 2 * dilation)},
            {"group", groups},
            {"dilations", Integers(2, dilation)}});
}

Variable* join(TestGraph& g, const Variables& parts, int64_t axis = 1) {
  return g("Concat", parts, {{"axis", axis}});
}

Variables halves(TestGraph& g, Variable* x) {
  const int64_t first = channels_of(x) / 2;
  return g.multi("Split", {x, g.integers({first, channels_of(x) - first})}, 2, {{"axis", 1}});
}

void expect_copies(const TestGraph& g, int64_t count,
                   std::source_location where = std::source_location::current()) {
  for (const auto& [set, kernels] : expect_same_answer(g, {}, where)) {
    EXPECT_EQ(std::ranges::count(kernels, "copy"), count)
        << "line " << where.line() << ", " << set << ": " << ::testing::PrintToString(kernels);
  }
}

TEST(Nesting, LetsEachAlgorithmWriteAndReadAPart) {
  TestGraph g;
  Variable* x = conv(g, g.input({2, 3, 21, 22}), 48, 3);
  Variable* small =
      g("MaxPool", {x}, {{"kernel_shape", Integers{2, 2}}, {"strides", Integers{2, 2}}});
  Variable* large = g("Resize", {small, nullptr, nullptr, g.integers({2, 48, 21, 22})},
                      {{"mode", std::string("linear")}});
  g.outputs({conv(
      g,
      join(g, {conv(g, x, 9), x, conv(g, x, 35, 3), conv(g, x, 48, 3, 48), conv(g, x, 10, 5, 2),
               conv(g, x, 11, 3, 1, 15), conv(g, x, 100, 5), g("Sin", {x}), large}),
      9)});
  expect_copies(g, 0);
}

TEST(Nesting, GrowsADenseBlockInOneBuffer) {
  TestGraph g;
  Variables features{conv(g, g.input({1, 5, 9, 8}), 17)};
  for (int layer = 0; layer < 5; ++layer) {
    features.push_back(conv(g, g("Relu", {join(g, features)}), 9, 3));
  }
  g.outputs({conv(g, join(g, features), 7)});
  expect_copies(g, 0);
}

TEST(Nesting, MovesASplitTensorIntoAConcatOnlyWholeAndInOrder) {
  for (int miss = 0; miss < 4; ++miss) {
    SCOPED_TRACE(miss);
    TestGraph g;
    const Variables both = halves(g, conv(g, g.input({2, 5, 6, 7}), 21));
    Variable* more = conv(g, both[1], 9, 3);
    const std::vector<Variables> orders{{both[0], both[1], more},
                                        {both[1], both[0], more},
                                        {both[0], more, both[1]},
                                        {more, both[0], more}};
    g.outputs({conv(g, join(g, orders[miss]), 7)});
    expect_copies(g, miss == 0 ? 0 : 1);
  }
}

TEST(Nesting, CopiesAPartThatAStepOrTheCallerNeedsContiguous) {
  for (int miss = 0; miss < 5; ++miss) {
    SCOPED_TRACE(miss);
    TestGraph g;
    Variable* x = g.input({6, 18});
    Variable* part = miss == 0 ? g("Atan", {x}) : g("Sin", {x});
    Variables outputs{g("Softmax", {join(g, {part, g("Cos", {x})})})};
    if (miss == 1) outputs.push_back(part);
    if (miss == 2) outputs.push_back(g("Softmax", {part}));
    if (miss == 3) outputs.push_back(g("Exp", {g.reshape(part, {4, 27})}));
    if (miss == 4) outputs.push_back(g("Exp", {g.reshape(part, {2, 3, 18})}));
    g.outputs(outputs);
    expect_copies(g, miss == 4 ? 0 : 1);
  }
}

TEST(Nesting, NeedsNoPitchAlongTheFirstAxis) {
  TestGraph g;
  Variable* x = g("Atan", {g.input({1, 7, 3})});
  Variable* rest = g("Slice", {x, g.integers({2}), g.integers({7}), g.integers({1})});
  g.outputs({g("Atan", {join(g, {g("Softmax", {rest}), g("Sinh", {x})})})});
  expect_copies(g, 0);
}

TEST(Nesting, DoesNotWriteOverAWholeWhosePartIsRead) {
  TestGraph g;
  Variable* x = g.input({1, 3000});
  Variable* part = g("Softmax", {x});
  Variable* whole = join(g, {part, g("Atan", {x}), g("Sinh", {x})}, 0);
  g.outputs({g("Atan", {g("Add", {whole, part})})});
  expect_copies(g, 0);
}

TEST(Nesting, NeverTakesMoreMemoryUnderALimit) {
  TestGraph g;
  Variable* x = g.input({64, 16});
  Variable* early = g("Sin", {x});
  Variable* wide = g("Atan", {g("Tile", {g("Neg", {early}), g.integers({1, 64})})});
  Variable* late = g("Sub", {g("ReduceMax", {wide, g.integers({1})}), g.weights({124})});
  g.outputs({g("ReduceMax", {join(g, {early, late}), g.integers({1})})});
  const std::vector<Value> inputs = g.random_inputs();
  const std::vector<ir::Fact> facts{ir::Fact::of(inputs[0])};
  const auto needed = [&](size_t limit) {
    return CompiledGraph(g, "baseline", 1, limit).executor().plan(facts).workspace_bytes;
  };
  const size_t least = needed(1 << 30);
  EXPECT_LT(least, needed(SIZE_MAX));
  CompiledGraph(g, "baseline", 1, least).check(inputs);
}

TEST(Nesting, ShowsAWatcherContiguousValues) {
  TestGraph g;
  Variable* x = g.input({6, 18});
  Variable* part = g("Neg", {x});
  g.outputs({g("Softmax", {join(g, {g("Abs", {x}), part})})});
  const std::vector<Value> inputs = g.random_inputs();
  Tensor seen;
  const runtime::Watcher watcher = [&](const Variable& variable, const Value& value) {
    if (variable.producer()->is("Neg")) seen = value.tensor().clone();
  };
  std::vector<Value> outputs(1);
  CompiledGraph(g).executor().run(inputs, outputs, {.watcher = &watcher});
  EXPECT_TRUE(identical(seen, run_operator("Neg", inputs)[0].tensor()));
}

Variable* random_layer(TestGraph& g, std::mt19937& random, FunctionRef<Variable*()> recent) {
  Variable* x = recent();
  const int64_t channels = channels_of(x);
  const auto filters = static_cast<int64_t>(random() % 3 == 0 ? 128 : 5 + random() % 40);
  const auto alike = [&] {
    Variable* other = recent();
    return channels_of(other) == channels ? other : x;
  };
  switch (channels > 200 ? 0 : random() % 15) {
    case 0:
      return conv(g, x, filters);
    case 1:
      return conv(g, x, filters, 3, 1, 1 + random() % 2 * 7);
    case 2:
      return conv(g, x, channels, 3, channels);
    case 3:
      return conv(g, conv(g, g("Relu", {conv(g, x, 144)}), 144, 3, 144), filters);
    case 4:
      return g("Add", {conv(g, x, channels), alike()});
    case 5:
      return g("Tanh", {g("Sub", {x, alike()})});
    case 6:
      return g("Relu", {g("Mul", {x, g.weights({channels, 1, 1})})});
    case 7:
      return g(random() % 2 == 0 ? "MaxPool" : "AveragePool", {x},
               {{"kernel_shape", Integers{3, 3}}, {"pads", Integers(4, 1)}});
    case 8:
      return g("Atan", {x});
    case 9:
      return g("Slice", {x, g.integers({channels / 3}), g.integers({channels}), g.integers({1})});
    case 10:
      if (channels < 2) return x;
      return [&](const Variables& both) {
        return join(g, {both[0], both[1], conv(g, both[1], filters)});
      }(halves(g, x));
    case 11:
      return channels < 2 ? x : halves(g, x)[random() % 2];
    case 12:
      return join(g, {x, recent(), recent()});
    default:
      return join(g, {x, recent()});
  }
}

TEST(Nesting, KeepsEveryValueOfRandomNetworksIntact) {
  int64_t views = 0;
  for (uint32_t seed = 1; seed <= 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    TestGraph g;
    const Shape shape = seed % 5 == 0 ? Shape{1, 3, 1, 1} : Shape{1 + seed % 2, 3, 6, 7};
    Variables values{conv(g, g.input(ir::to_dims(shape)), 16)};
    const auto recent = [&] {
      return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 4)];
    };
    while (values.size() < 16) values.push_back(random_layer(g, random, recent));
    g.outputs({values.back(), conv(g, join(g, {recent(), recent(), recent()}), 5)});
    const std::vector<Value> inputs = g.random_inputs();
    CompiledGraph in_turn(g, seed % 3 == 0 ? "baseline" : "");
    const std::vector<Value> expected =
        in_turn.check(inputs, ops::interpret(g.graph(), inputs), 1e-4);
    views += std::ranges::count(in_turn.kernels(), "view");
    const std::vector<Value> at_once =
        CompiledGraph(g, seed % 3 == 0 ? "baseline" : "", 5).run(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(identical(at_once[i].tensor(), expected[i].tensor()));
    }
  }
  EXPECT_GT(views, 120);
}

}  // namespace
}  // namespace ferrule::testing
