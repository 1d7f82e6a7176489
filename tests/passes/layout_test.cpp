// The moves of NHWC (channels-last) transposes, seen through the CPU's lowering.
#include <algorithm>

#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

Term mix_channels(const Term& x) {
  const int64_t channels = (*x.variable->fact.shape)[1].value();
  return x.then("Conv", {x.g.weights({5, channels, 1, 1})});
}

/// Checks the answer of `formula` after a convolution, and counts the transposes that are left.
int64_t transposes_around(Formula formula, const ir::Dims& shape = {2, 3, 5, 5}) {
  TestGraph g;
  g.outputs({formula(mix_channels({g, g.input(shape)}))});
  expect_same_answer(g);
  const Names types = op_types(CompiledGraph(g).graph());
  return std::count(types.begin(), types.end(), "Transpose");
}

/// Whether only the graph's input and output are transposed when a convolution follows `formula`.
bool stays_channels_last(Formula formula) {
  return transposes_around([&](const Term& y) { return mix_channels({y.g, formula(y)}); }) <= 2;
}

TEST(Layout, MovesPastElementwiseOperatorsWithAnyBroadcast) {
  for (const Shape& shape :
       {Shape{}, Shape{1, 1}, Shape{5}, Shape{5, 1}, Shape{5, 1, 1}, Shape{2, 1, 5, 5}}) {
    SCOPED_TRACE(to_string(shape));
    EXPECT_TRUE(stays_channels_last([&](const Term& y) {
      const Term z = y.then("Sin").then("PRelu", {y.g.weights(shape)});
      return z.then("Less", {y.g.weights(shape)}).then("Where", {y, z});
    }));
  }
  EXPECT_EQ(transposes_around([](const Term& y) { return y * y.g.input({3, 1, 1, 1, 5}); }), 2);
}

TEST(Layout, MovesPastOperatorsWithAnAxis) {
  for (int axis = -4; axis < 4; ++axis) {
    SCOPED_TRACE(axis);
    const ir::Attributes along{{"axis", axis}};
    EXPECT_TRUE(stays_channels_last([&](const Term& y) {
      const Term joined = y.then("Concat", {y.then("Softmax", {}, along)}, along);
      const auto parts = y.g.multi("Split", {joined}, 2, {{"axis", axis}, {"num_outputs", 2}});
      return Term{y.g, parts[0]}.then("LogSoftmax", {}, along) * parts[1];
    }));
    EXPECT_TRUE(stays_channels_last([&](const Term& y) {
      TestGraph& g = y.g;
      return y
          .then("Slice", {g.integers({-1}), g.integers({0}), g.integers({axis}), g.integers({-2})})
          .then("Pad", {g.integers({1, 2}), y.number(3), g.integers({axis})});
    }));
  }
}

TEST(Layout, MovesPastOperatorsThatListEveryAxis) {
  EXPECT_TRUE(stays_channels_last([](const Term& y) {
    return y.then("Slice", {y.g.integers({0, 1, 2}), y.g.integers({2, 4, 5})});
  }));
  for (const std::string mode : {"constant", "reflect", "edge"}) {
    EXPECT_TRUE(stays_channels_last([&](const Term& y) {
      return y.then("Pad", {y.g.integers({0, 1, 2, 0, 0, 0, 1, 3})}, {{"mode", mode}});
    }));
  }
  for (const std::string mode : {"nearest", "linear"}) {
    SCOPED_TRACE(mode);
    const ir::Attributes attributes{{"mode", mode}};
    EXPECT_TRUE(stays_channels_last([&](const Term& y) {
      Variable* scales = y.g.constant(Tensor::from<float>({4}, {1, 1, 2, 3}));
      return y.then_at(9, "Upsample", {scales}, attributes)
          .then_at(10, "Resize", {scales}, attributes)
          .then("Resize", {nullptr, nullptr, y.g.integers({2, 5, 7, 9})}, attributes);
    }));
  }
}

TEST(Layout, MovesPastReductions) {
  for (const char* op_type : {"GlobalAveragePool", "GlobalMaxPool"}) {
    EXPECT_TRUE(stays_channels_last([&](const Term& y) { return y * y.then(op_type); }));
  }
  for (const char* op_type : {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"}) {
    for (const Integers& axes : {Integers{1}, Integers{-1, 2}, Integers{0, 3}}) {
      SCOPED_TRACE(fmt::format("{} over {}", op_type, Shape(axes)));
      EXPECT_TRUE(stays_channels_last(
          [&](const Term& y) { return y * y.then(op_type, {y.g.integers(axes)}); }));
      const auto dropping = [&](const Term& y) {
        return y.then_at(11, op_type, {}, {{"axes", axes}, {"keepdims", 0}});
      };
      EXPECT_LE(transposes_around(dropping), 2);
    }
  }
}

TEST(Layout, ReadsAShapeWithoutTransposing) {
  const auto sizes = [](const Term& y) { return y.then("Shape", {}, {{"start", 1}, {"end", -1}}); };
  EXPECT_LE(transposes_around(sizes, {2, 3, Dim::symbol("h"), 7}), 1);
}

TEST(Layout, StopsAtOperatorsThatDependOnTheOrderOfAxes) {
  EXPECT_FALSE(stays_channels_last([](const Term& y) { return y.then_at(11, "Softmax"); }));
  EXPECT_FALSE(stays_channels_last([](const Term& y) { return y.reshaped({2, 1, 25, 5}); }));
  EXPECT_FALSE(
      stays_channels_last([](const Term& y) { return y.then_at(6, "PRelu", {y.g.weights({5})}); }));
}

TEST(Layout, GivesOutputsAndSubgraphsChannelsFirst) {
  TestGraph g;
  const Term y = mix_channels({g, g.input({2, 3, 4, 6})});
  g.outputs({y, mix_channels(y), branch_on(g, g.input({}, DataType::Bool), y)});
  expect_same_answer(g, {{random_tensor({2, 3, 4, 6}, 1), Tensor(DataType::Bool, {})}});
}

TEST(Layout, FinishesWhenAnImageHasOneElement) {
  TestGraph g;
  const Term y = Term{g, g.input({1, 3, 2, 2})}.then("Conv", {g.weights({1, 3, 2, 2})});
  g.outputs({y.then("Sin") * g.input({1})});
  expect_same_answer(g);
}

TEST(Layout, MovesOnlyPastReshapesOfTheSpatialAxes) {
  // Only the input is transposed on the way to tokens.
  EXPECT_EQ(
      transposes_around([](const Term& y) { return y.reshaped({0, 0, -1}).transposed({0, 2, 1}); }),
      1);
  EXPECT_TRUE(stays_channels_last([](const Term& y) { return y.reshaped({2, 5, 25, 1}); }));
  EXPECT_FALSE(stays_channels_last([](const Term& y) { return y.reshaped({2, 25, 5, 1}); }));
  EXPECT_FALSE(stays_channels_last([](const Term& y) { return y.reshaped({1, 5, 10, 5}); }));
}

TEST(Layout, MovesAModelsOwnTransposeOnlyIfThatTakesNoNewOne) {
  for (const bool has_other_input : {false, true}) {
    TestGraph g;
    const Term x = Term{g, g.input({2, 3, 4, 5})}.transposed({0, 3, 1, 2});
    const Term y = x + (has_other_input ? g.input({2, 5, 3, 4}) : g.weights({5, 1, 1}));
    g.outputs({has_other_input ? y : y.transposed({0, 2, 3, 1})});
    expect_same_answer(g);
    EXPECT_EQ(op_types(CompiledGraph(g).graph()),
              has_other_input ? Names({"Transpose", "Add"}) : Names{"Add"});
  }
}

}  // namespace
}  // namespace ferrule::testing
