#include <cmath>

#include "base/convert.h"
#include "on_gpu.h"

namespace ferrule::testing {
namespace {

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
  const std::vector<AttentionCase> cases{{1, 70, 32},  {17, 1, 8},       {65, 64, 40},
                                         {5, 130, 64}, {9, 33, 128},     {7, 9, 20, 72},
                                         {3, 35, 7},   {2, 5, 132, 200}, {20, 66, 264, 300}};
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
