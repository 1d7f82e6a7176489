// What the rules of the data movement operators say of symbolic sizes.
#include "base/tensors.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"
#include "support/evaluate_dim.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

class TensorRules : public ::testing::Test {
 public:
  static std::string shape_of(const Variable* value) {
    std::string text;
    for (const Dim& size : value->fact.shape.value()) {
      const std::string name = to_string(size);
      text += (text.empty() ? "" : " ") + (name[0] == '?' ? "?" : name);
    }
    return text;
  }

  /// One size of `value`, as exporters write it.
  Variable* size(Variable* value, int64_t axis) {
    Variable* picked = g("Gather", {g("Shape", {value}), g.constant(scalar_tensor(axis))});
    return g("Unsqueeze", {picked, g.integers({0})});
  }
  Variable* list(const std::vector<Variable*>& parts) { return g("Concat", parts, {{"axis", 0}}); }
  Variable* sizes_of(const ir::Dims& dims) { return g("Shape", {g.input(dims)}); }

  TestGraph g;
  const Dim b = Dim::symbol("b");
  const Dim s = Dim::symbol("s");
  const Dim p = Dim::symbol("p");
};

TEST_F(TensorRules, FollowAttentionHeadsThroughShapeArithmetic) {
  Variable* x = g.input({b, s, 384});
  Variable* heads = g("Reshape", {x, list({size(x, 0), size(x, 1), g.integers({-1, 32})})});
  EXPECT_EQ(shape_of(heads), "b s 12 32");
  Variable* keys =
      g("Concat", {g.input({b, 12, p, 32}), g.transpose(heads, {0, 2, 1, 3})}, {{"axis", 2}});
  EXPECT_EQ(shape_of(keys), "b 12 s+p 32");
  Variable* flat = g("Reshape", {keys, list({g.integers({-1}), size(keys, 2), size(keys, 3)})});
  EXPECT_EQ(shape_of(flat), "12*b s+p 32");
  EXPECT_EQ(shape_of(g("Reshape", {flat, g("Shape", {keys})})), "b 12 s+p 32");
  EXPECT_EQ(shape_of(g.reshape(heads, {0, 0, -1})), "b s 384");
  EXPECT_EQ(shape_of(g("Flatten", {heads}, {{"axis", 2}})), "b*s 384");
}

TEST_F(TensorRules, ReshapeDistrustsASymbolThatMayBeZeroOrMinusOne) {
  Variable* x = g.input({b, s});
  Variable* other = sizes_of({p});
  EXPECT_EQ(shape_of(g("Reshape", {x, list({other, g.integers({-1})})})), "? ?");
  EXPECT_EQ(shape_of(g("Reshape", {x, list({other, g.integers({-1})})}, {{"allowzero", 1}})),
            "p div(b*s, p)");
  Variable* less = g("Sub", {other, g.integers({1})});
  EXPECT_EQ(shape_of(g("Reshape", {x, list({less, size(x, 1)})}, {{"allowzero", 1}})), "? s");
  EXPECT_EQ(shape_of(g("Reshape", {g.input({b, 6}), list({less, g.integers({3})})})), "2*b 3");
}

TEST_F(TensorRules, CarryElementsThroughMovement) {
  const auto elements = [&](Variable* value) {
    return shape_of(g("ConstantOfShape", {g.reshape(value, {-1})}));
  };
  Variable* sizes = sizes_of({b, s, 3, p});
  EXPECT_EQ(elements(g("Slice", {sizes, g.integers({-1}), g.integers({INT64_MIN}), nullptr,
                                 g.integers({-2})})),
            "p s");
  EXPECT_EQ(elements(g.multi("Split", {sizes, g.integers({1, 3})}, 2)[1]), "s 3 p");
  EXPECT_EQ(elements(g("Gather", {sizes, g.integers({-1, 0})})), "p b");
  Variable* square = g.reshape(sizes, {2, 2});
  EXPECT_EQ(elements(g("Transpose", {square})), "b 3 s p");
  EXPECT_EQ(elements(g("Concat", {square, square}, {{"axis", 1}})), "b s b s 3 p 3 p");
  EXPECT_EQ(elements(g("Expand", {sizes_of({b, s}), g.integers({2, 1})})), "b s b s");
  EXPECT_EQ(elements(g("Identity", {g("Size", {g.input({b, 2})})})), "2*b");
  EXPECT_EQ(elements(list({g.input({1}, DataType::Int64), sizes})), "? b s 3 p");
  EXPECT_NE(g("Gather", {sizes, g.integers({2})})->fact.constant, nullptr);
}

TEST_F(TensorRules, UseSymbolicArguments) {
  Variable* x = g.input({1, s});
  const auto scalar = [&](const Dim& value) { return g("Squeeze", {sizes_of({value})}); };
  EXPECT_EQ(shape_of(g("Range", {scalar(p), scalar(p + s), scalar(1)})), "s");
  EXPECT_EQ(shape_of(g("Expand", {x, sizes_of({b, 4, 1})})), "b 4 s");
  EXPECT_EQ(shape_of(g("Tile", {x, sizes_of({b, 2})})), "b 2*s");
  EXPECT_EQ(shape_of(g("Pad", {x, sizes_of({p, 1}), nullptr, g.integers({-1})})), "1 s+p+1");
  EXPECT_EQ(shape_of(g("Slice",
                       {g.input({b, s + p}), sizes_of({p}), sizes_of({s + p}), g.integers({1})})),
            "b s");
}

TEST_F(TensorRules, SqueezeKnowsNoRankWhileASymbolMayBeOne) {
  EXPECT_FALSE(g("Squeeze", {g.input({b, 1})})->fact.shape.has_value());
  EXPECT_EQ(shape_of(g("Squeeze", {g.input({b, 1, s}), g.integers({0})})), "1 s");
}

TEST_F(TensorRules, SliceSizesHoldForEveryValueOfTheSymbol) {
  Variable* x = g.input({s});
  const std::vector<int64_t> bounds{INT64_MIN, -3, -1, 0, 2, INT64_MAX};
  for (const int64_t start : bounds) {
    for (const int64_t end : bounds) {
      for (const int64_t step : {INT64_MIN, int64_t{-1}, int64_t{1}, int64_t{2}}) {
        const Variable* y =
            g("Slice", {x, g.integers({start}), g.integers({end}), nullptr, g.integers({step})});
        for (const int64_t length : {0, 1, 2, 5}) {
          const Value sliced = run_operator(
              "Slice", {Tensor(DataType::Float32, {length}), int64_tensor(Ints{start}),
                        int64_tensor(Ints{end}), Value(), int64_tensor(Ints{step})})[0];
          ASSERT_EQ(evaluate_dim(y->fact.shape.value()[0], {{"s", length}}), sliced.tensor().size())
              << fmt::format("{}:{}:{} of {} as {}", start, end, step, length, y->fact);
        }
      }
    }
  }
}

TEST_F(TensorRules, ResolveSlicesAndPadsForPasses) {
  Variable* x = g.input({b, s, 4});
  const ir::Node& slice =
      *g("Slice", {x, g.integers({0, 0, 0}), g.integers({INT64_MAX, -1, 9})})->producer();
  ops::Inference slice_rule(slice, ops::operand_facts(slice));
  const std::vector<ops::AxisSlice> slices = ops::resolve_slice(slice_rule).value();
  EXPECT_TRUE(slices[0].is_whole(b));
  EXPECT_FALSE(slices[1].is_whole(s));
  EXPECT_TRUE(slices[2].is_whole(4));

  const ir::Node& pad =
      *g("Pad", {x, g.integers({1, -2}), g.scalar(7, DataType::Float32), g.integers({-1})})
           ->producer();
  ops::Inference pad_rule(pad, ops::operand_facts(pad));
  const ops::ResolvedPad resolved = ops::resolve_pad(pad_rule);
  EXPECT_EQ(to_string(resolved.before), "0x0x1");
  EXPECT_EQ(to_string(resolved.after), "0x0x-2");
  EXPECT_TRUE(identical(resolved.value.value(), scalar_tensor(7.0F)));
}

}  // namespace
}  // namespace ferrule::testing
