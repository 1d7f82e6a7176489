// Softmax, norms, reductions and attention.
#include <cmath>

#include "on_gpu.h"

namespace ferrule::testing {
namespace {

/// For a warp and for a block, each without and with packs.
constexpr std::array<int64_t, 5> kRowLengths{3, 77, 132, 2051, 2052};

TEST(GpuSoftmax, CoversLengthsAndAxes) {
  for (const int64_t length : kRowLengths) {
    TestGraph g;
    Variable* x = g.input({length > 1000 ? 2 : 9, length});
    g.outputs({g("Softmax", {x}), g("LogSoftmax", {x})});
    expect_on_gpu("softmax", g, {random_tensor(x->fact.sizes(), 1, -90, 90)});
  }
  TestGraph g;
  Variable* x = g.input({2, 36, 5});
  g.outputs({g("Softmax", {x}, {{"axis", 1}}), g.add({"Softmax", "", 11}, {x})->output()});
  expect_on_gpu("softmax", g);
  expect_on_gpu("softmax", g, {with_non_finite({2, 36, 5}, 101)});
}

TEST(GpuNorm, CoversLengthsAndALargeMean) {
  for (const int64_t length : kRowLengths) {
    TestGraph g;
    Variable* x = g.input({length > 1000 ? 2 : 9, length});
    g.outputs({g("LayerNormalization", {x, g.weights({length}), g.weights({length})}),
               g("LayerNormalization", {x, g.weights({length})}),
               g("RMSNormalization", {x, g.weights({length})})});
    expect_on_gpu("normalize", g, {random_tensor(x->fact.sizes(), 1, 1000, 1001)});
  }
}

TEST(GpuNorm, TakesGroupsAndInstances) {
  for (const int64_t width : {1, 3, 4}) {
    TestGraph g;
    Variable* x = g.input({2, 6, 5, width});
    const auto by_group = [&](int opset, int64_t parameters) {
      return g
          .add({"GroupNormalization", "", opset, "", {{"num_groups", 2}}},
               {x, g.weights({parameters}), g.weights({parameters})})
          ->output();
    };
    g.outputs({by_group(21, 6), by_group(18, 2),
               g("InstanceNormalization", {x, g.weights({6}), g.weights({6})})});
    expect_on_gpu("normalize", g);
  }
}

TEST(GpuReduce, CoversRowsAndColumns) {
  for (const char* op_type : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
    SCOPED_TRACE(op_type);
    for (const int64_t length : kRowLengths) {
      TestGraph g;
      g.outputs({g(op_type, {g.input({2, length}), g.integers({1})})});
      expect_on_gpu("reduce", g, {random_tensor({2, length}, 1, 0, 1)});
    }
    TestGraph g;
    Variable* x = g.input({3, 5, 4, 13});
    g.outputs({g(op_type, {x, g.integers({1, 2})}), g(op_type, {x, g.integers({0})}),
               g("GlobalMaxPool", {x}), g("GlobalAveragePool", {x})});
    expect_on_gpu("reduce", g, {with_non_finite({3, 5, 4, 13}, 211)});
  }
}

struct AttentionCase {
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth = depth;
  bool is_guarded = false;

  /// Its inputs are q, k and v as batch x tokens x heads x depth, and what `mask` adds.
  void build(TestGraph& g, FunctionRef<Variable*(Variable*)> mask) const {
    Variable* q = g.transpose(g.input({1, queries, 2, depth}), {0, 2, 1, 3});
    Variable* k = g.transpose(g.input({1, keys, 2, depth}), {0, 2, 3, 1});
    Variable* v = g.transpose(g.input({1, keys, 2, value_depth}), {0, 2, 1, 3});
    Variable* scores = g("Mul", {g("MatMul", {q, k}), g.scalar(0.5, DataType::Float32)});
    Variable* weights = g("Softmax", {mask(scores)});
    if (is_guarded) {
      weights = g("Where", {g("IsNaN", {weights}), g.scalar(0, DataType::Float32), weights});
    }
    g.outputs({g.transpose(g("MatMul", {weights, v}), {0, 2, 1, 3})});
  }
};

TEST(GpuAttention, CoversTheRemaindersOfItsTiles) {
  const std::vector<AttentionCase> cases{{1, 70, 32},  {17, 1, 8},      {65, 64, 40},
                                         {5, 130, 64}, {9, 33, 128},    {7, 9, 20, 72},
                                         {3, 35, 7},   {2, 5, 132, 200}};
  for (const AttentionCase& each : cases) {
    SCOPED_TRACE(fmt::format("{} queries, {} keys, depth {}", each.queries, each.keys, each.depth));
    TestGraph g;
    each.build(g, [&](Variable* scores) {
      return g("Add", {scores, g.input({each.queries, each.keys})});
    });
    expect_on_gpu("attention", g);
  }
}

TEST(GpuAttention, TreatsRowsThatAreMaskedWhollyOrInPartAsTheReferenceDoes) {
  constexpr int64_t kKeys = 70;
  for (int i = 0; i < 8; ++i) {
    const float hidden = i % 2 == 0 ? -INFINITY : -3.4e38F;
    const bool replaces = i / 2 % 2 == 1;
    // One row is all hidden, one has a whole first tile hidden, and one has nothing hidden.
    Tensor hides(DataType::Bool, {3, kKeys});
    std::fill_n(hides.data<bool>(), kKeys + 66, true);
    TestGraph g;
    AttentionCase{3, kKeys, 16, 16, i >= 4}.build(g, [&](Variable* scores) {
      Variable* number = g.scalar(hidden, DataType::Float32);
      if (replaces) return g("Where", {g.constant(hides), number, scores});
      return g("Add",
               {scores, g("Where", {g.constant(hides), number, g.scalar(0, DataType::Float32)})});
    });
    expect_on_gpu("attention", g);
  }
}

}  // namespace
}  // namespace ferrule::testing
