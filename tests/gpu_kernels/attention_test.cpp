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

/// The results of attention whose scores are `mask`, and whose values are `value_of(key)` in every
/// column.
Tensor averaged(std::string_view precision, const Tensor& mask,
                FunctionRef<float(int64_t)> value_of) {
  const int64_t queries = mask.shape()[0];
  const int64_t keys = mask.shape()[1];
  TestGraph g;
  AttentionCase{queries, keys, 8, 40}.build(
      g, [&](Variable* scores) { return g("Add", {scores, g.input({queries, keys})}); });
  Tensor values(DataType::Float32, {1, keys, 2, 40});
  for (int64_t i = 0; i < values.size(); ++i) values.data<float>()[i] = value_of(i / 80);
  const std::vector<Value> inputs{Tensor(DataType::Float32, {1, queries, 2, 8}),
                                  Tensor(DataType::Float32, {1, keys, 2, 8}), values, mask};
  GraphOnGpu on_gpu(g, precision);
  EXPECT_THAT(on_gpu.steps(inputs), ::testing::Contains("attention"));
  return on_gpu.run(inputs)[0].tensor();
}

std::span<const float> floats_of(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.size())};
}

TEST(GpuAttention, AveragesValuesWhoseSumWouldOverflow) {
  using namespace ::testing;
  constexpr float kHuge = 0x1.8p127F;
  for (const int64_t keys : {2, 64, 230}) {
    // The scores are level in the first row, and fall or rise along the others.
    Tensor mask(DataType::Float32, {21, keys});
    for (int64_t i = keys; i < mask.size(); ++i) {
      const int64_t slope = i / keys - 10;
      mask.data<float>()[i] = static_cast<float>(i % keys * slope) / 100;
    }
    for (const auto& [precision, tolerance] : {std::pair{"fp32", 1e-5F}, {"bf16", 1e-2F}}) {
      SCOPED_TRACE(fmt::format("{} keys in {}", keys, precision));
      const Tensor y = averaged(precision, mask, [](int64_t) { return kHuge; });
      EXPECT_THAT(floats_of(y), Each(FloatNear(kHuge, kHuge * tolerance)));
    }
  }
}

TEST(GpuAttention, SelectsOneValueExactlyHoweverSmall) {
  constexpr int64_t kKeys = 230;
  constexpr float kTiny = 0x1.234566p-125F;
  for (const int64_t chosen : {0, 100, 229}) {
    Tensor mask(DataType::Float32, {3, kKeys});
    for (int64_t i = 0; i < mask.size(); ++i)
      mask.data<float>()[i] = i % kKeys == chosen ? 0 : -1e4;
    const Tensor y =
        averaged("fp32", mask, [&](int64_t key) { return key == chosen ? kTiny : 3e38F; });
    EXPECT_THAT(floats_of(y), ::testing::Each(kTiny)) << "key " << chosen;
  }
}

/// ONNX's causal Attention over two heads, whose inputs are q, k and v.
void build_causal(TestGraph& g, int64_t tokens, int64_t depth) {
  const auto operand = [&] { return g.input({1, 2, tokens, depth}); };
  g.outputs({g.add({"Attention", "", 23, "", {{"is_causal", 1}}}, {operand(), operand(), operand()})
                 ->output()});
}

TEST(GpuAttention, TakesScoresThatAreFiniteOnlyOnceScaled) {
  for (const int64_t depth : {64, 256}) {
    TestGraph g;
    build_causal(g, 70, depth);
    std::vector<Value> inputs = g.random_inputs();
    const auto fill = [&](size_t input, int64_t count, float value) {
      for (int64_t head = 0; head < 2; ++head)
        std::fill_n(inputs[input].tensor().data<float>() + head * 70 * depth, count, value);
    };
    // Every query selects the first key.
    fill(0, 70 * depth, 4e18F);
    fill(1, depth, 4e18F);
    fill(2, depth, 3);
    for (const char* precision : {"fp32", "bf16"}) {
      const Tensor y = GraphOnGpu(g, precision).run(inputs)[0].tensor();
      EXPECT_THAT(floats_of(y), ::testing::Each(3)) << depth << " in " << precision;
    }
  }
}

TEST(GpuAttention, GivesTheSameBitsWhateverAHiddenValueHolds) {
  TestGraph g;
  build_causal(g, 40, 16);
  std::vector<Value> inputs = g.random_inputs();
  GraphOnGpu on_gpu(g);
  const Tensor clean = on_gpu.run(inputs)[0].tensor();
  // Only the very last query sees the very last value.
  Tensor& values = inputs[2].tensor();
  values.data<float>()[values.size() - 1] = NAN;
  const Tensor y = on_gpu.run(inputs)[0].tensor();
  EXPECT_TRUE(std::equal(y.data<float>(), y.data<float>() + y.size() - 1, clean.data<float>()));
  EXPECT_TRUE(std::isnan(floats_of(y).back()));
}

}  // namespace
}  // namespace ferrule::testing
