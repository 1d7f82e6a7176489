#include <functional>

#include "passes/fuse/fuse.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

/// Gives the queries, keys or values, as batch x tokens x heads x depth.
using OperandMaker = std::function<Term(const Term& x, int64_t which)>;

/// The operators that fusion leaves. The answer is checked on the CPU's kernels too.
std::string attention_over(const ir::Dims& shape, const OperandMaker& make) {
  const auto formula = [&](const Term& x) -> Variable* {
    const Term q = make(x, 0).transposed({0, 2, 1, 3});
    const Term k = make(x, 1).transposed({0, 2, 3, 1});
    const Term v = make(x, 2).transposed({0, 2, 1, 3});
    return q.then("MatMul", {k}).then("Softmax").then("MatMul", {v});
  };
  TestGraph g;
  g.outputs({formula({g, g.input(shape)})});
  expect_kernel("attention", g);
  return Subject{shape, passes::fuse}(formula);
}

Term sliced(const Term& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
  return x.then("Slice", {x.g.integers({start}), x.g.integers({end}), x.g.integers({axis}),
                          x.g.integers({step})});
}

Term gathered(const Term& x, int64_t axis, int64_t index) {
  return x.then("Gather", {x.g.constant(Tensor::from({}, Integers{index}))}, {{"axis", axis}});
}

Term in_two_heads(const Term& x) { return x.reshaped({0, 0, 2, 4}); }

TEST(AttentionOperands, ReadsPartsInPlace) {
  const Dim n = Dim::symbol("n");
  const Dim t = Dim::symbol("t");
  EXPECT_EQ(attention_over({n, t, 3, 2, 4},
                           [](const Term& x, int64_t i) { return gathered(x, 2, i - 3); }),
            "Attention");
  EXPECT_EQ(attention_over({n, t, 2, 3, 4},
                           [](const Term& x, int64_t i) {
                             return gathered(x.transposed({3, 0, 1, 2, 4}), 0, i);
                           }),
            "Attention");
  EXPECT_EQ(
      attention_over({n, t, 2, 13},
                     [](const Term& x, int64_t i) { return sliced(x, -1, 4 * i + 1, 4 * i + 5); }),
      "Attention");
  EXPECT_EQ(attention_over({n, t, 3, 2, 4},
                           [](const Term& x, int64_t i) {
                             return sliced(x, 2, i, i + 1).then("Squeeze", {x.g.integers({2})});
                           }),
            "Attention");
  EXPECT_THAT(attention_over({n, t, 24},
                             [](const Term& x, int64_t i) {
                               const auto parts = x.g.multi("Split", {x, x.g.integers({8, 8, 8})},
                                                            3, {{"axis", -1}});
                               return in_two_heads({x.g, parts[2 - i]});
                             }),
              Not(HasSubstr("Split")));
}

TEST(AttentionOperands, TakesPartsAlongEveryAxis) {
  for (int64_t axis = 0; axis < 4; ++axis) {
    SCOPED_TRACE(axis);
    EXPECT_EQ(attention_over({4, 5, 6, 7},
                             [&](const Term& x, int64_t i) { return sliced(x, axis, i, i + 2); }),
              "Attention");
    EXPECT_EQ(attention_over({3, 4, 5, 3, 7},
                             [&](const Term& x, int64_t i) { return gathered(x, axis, i); }),
              "Attention");
    // Keys and values that all batches or heads share.
    if (axis % 2 == 1) continue;
    EXPECT_EQ(attention_over(
                  {4, 5, 6, 7},
                  [&](const Term& x, int64_t i) { return i == 0 ? x : sliced(x, axis, i, i + 1); }),
              "Attention");
  }
}

TEST(AttentionOperands, LeavesPartsThatStridesCannotReach) {
  EXPECT_THAT(
      attention_over({2, 5, 2, 4, 3}, [](const Term& x, int64_t i) { return gathered(x, 4, i); }),
      HasSubstr("Gather"));
  EXPECT_THAT(attention_over({2, 5, 2, 12},
                             [](const Term& x, int64_t i) { return sliced(x, 3, i, 12, 3); }),
              HasSubstr("Slice"));
  EXPECT_THAT(attention_over({2, 5, 24},
                             [](const Term& x, int64_t i) {
                               return in_two_heads(sliced(x, 2, 3 * i, 3 * i + 8));
                             }),
              HasSubstr("Slice"));
  EXPECT_THAT(attention_over({2, 5, 25},
                             [](const Term& x, int64_t i) {
                               return in_two_heads(sliced(x, 2, 8 * i, 8 * i + 8));
                             }),
              HasSubstr("Slice"));
}

TEST(AttentionOperands, MergesOnlyPlainProjectionsOfOneInput) {
  const auto linears = [](const OperandMaker& make) {
    const std::string types = attention_over({Dim::symbol("n"), Dim::symbol("t"), 8}, make);
    int count = 0;
    for (size_t at = 0; (at = types.find("Linear", at)) != std::string::npos; ++at) ++count;
    return count;
  };
  const auto project = [](const Term& x, int64_t columns = 8) {
    return x.then("MatMul", {x.g.weights({8, columns})});
  };
  EXPECT_EQ(linears([&](const Term& x, int64_t i) {
              return in_two_heads(i == 1 ? project(x) : project(x) + x.g.weights({8}));
            }),
            1);
  EXPECT_EQ(linears([&](const Term& x, int64_t i) {
              return in_two_heads(project(i == 1 ? x.then("Tanh") : x));
            }),
            3);
  EXPECT_EQ(linears([&](const Term& x, int64_t i) {
              return in_two_heads(i == 2 ? project(x).then("Relu") : project(x));
            }),
            3);
  EXPECT_EQ(linears([&](const Term& x, int64_t i) {
              return in_two_heads(i == 0 ? project(x) + x : project(x));
            }),
            3);
  EXPECT_EQ(linears([&](const Term& x, int64_t i) {
              return i == 2 ? project(x, 6).reshaped({0, 0, 2, 3}) : in_two_heads(project(x));
            }),
            3);
}

}  // namespace
}  // namespace ferrule::testing
