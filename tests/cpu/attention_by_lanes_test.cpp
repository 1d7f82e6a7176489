// Attention with a query in each lane: its online softmax, hidden keys, and paired scores.
#include <algorithm>
#include <cmath>
#include <random>

#include "backends/cpu/backend.h"
#include "base/os/machine.h"
#include "base/tensors.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ops::Variables;

/// The queries and keys from which scores are paired.
constexpr int64_t kLong = 384;

/// One head of ONNX's Attention, whose inputs are q, k, v and perhaps a mask.
class Head {
 public:
  Head(int64_t queries, int64_t keys, int64_t depth, bool is_masked) {
    Variables operands{g.input({1, 1, queries, depth}), g.input({1, 1, keys, depth}),
                       g.input({1, 1, keys, 24})};
    if (is_masked) operands.push_back(g.input({queries, keys}));
    g.outputs({g.add({"Attention", "", 23}, operands)->output()});
    inputs = g.random_inputs();
    // This brings all bits into use, as pairing needs.
    for (Value& input : inputs) {
      Tensor& tensor = input.tensor();
      for (float& element : std::span(tensor.data<float>(), tensor.size())) element *= 0.9876543F;
    }
  }

  std::span<float> row(size_t input, int64_t index) {
    Tensor& tensor = inputs[input].tensor();
    const int64_t length = tensor.shape().back();
    return {tensor.data<float>() + index * length, static_cast<size_t>(length)};
  }

  void scale_row(size_t input, int64_t index, float factor) {
    for (float& element : row(input, index)) element *= factor;
  }

  Tensor run(const std::string& set) { return CompiledGraph(g, set).run(inputs)[0].tensor(); }

  TestGraph g;
  std::vector<Value> inputs;
};

bool rows_are_equal(const Tensor& a, const Tensor& b, int64_t first, int64_t last) {
  return std::equal(a.data<float>() + first * 24, a.data<float>() + last * 24,
                    b.data<float>() + first * 24);
}

TEST(LaneAttention, PairsLongProductsOfEveryRemainder) {
  const bool is_zen4 = os::amd_family() == 0x19;
  int count = 0;
  for (const int64_t depth : {47, 48, 50, 64, 81}) {
    for (const int64_t keys : {kLong, kLong + 19}) {
      SCOPED_TRACE(fmt::format("depth {}, {} keys", depth, keys));
      ++count;
      const Head head(kLong + count * 7 % 40, keys, depth, count % 2 == 0);
      for (const auto& [set, kernels] : expect_same_answer(head.g)) {
        const bool pairs = set == "paired" && depth >= 48 && !is_zen4;
        EXPECT_EQ(kernels.back(), pairs ? "paired_attention" : "attention");
      }
    }
  }
}

TEST(LaneAttention, FollowsScoresThatRiseOrFallFromChunkToChunk) {
  for (const float slope : {-0.5F, 0.01F, 0.5F}) {
    Head head(16, 700, 8, true);
    for (int64_t query = 0; query < 16; ++query) {
      for (int64_t key = 0; key < 700; ++key) {
        head.row(3, query)[key] =
            key < 30 * query ? -INFINITY : slope * static_cast<float>(key - 699 * (slope > 0));
      }
    }
    expect_kernel("attention", head.g, {head.inputs});
  }
}

TEST(LaneAttention, IsAccurateForKeysAndQueriesOfAnySize) {
  // In each case the scores stay moderate, so that plain arithmetic is accurate.
  for (const float factor : {1e-30F, 1e-7F, 1e-3F, 30.0F, 1e7F, 1e30F}) {
    SCOPED_TRACE(factor);
    Head all(kLong, kLong, 64, false);
    Head channels(kLong, kLong, 64, false);
    for (int64_t i = 0; i < kLong; ++i) {
      all.scale_row(0, i, factor);
      all.scale_row(1, i, 1 / factor);
      channels.row(0, i)[4] *= factor;
      channels.row(1, i)[4] /= factor;
    }
    expect_kernel("attention", all.g, {all.inputs, 3e-6});
    expect_kernel("attention", channels.g, {channels.inputs, 3e-6});
  }
}

/// Only the first 256 keys are seen, and the first column of their values counts them.
Head counting_head() {
  Head head(kLong, kLong, 64, true);
  for (int64_t i = 0; i < kLong; ++i) {
    std::ranges::fill(head.row(3, i), -INFINITY);
    std::ranges::fill(head.row(3, i).first(256), 0.0F);
    head.row(2, i)[0] = static_cast<float>(i);
  }
  return head;
}

TEST(LaneAttention, SelectsAndAveragesExactly) {
  Head head = counting_head();
  for (int64_t i = 0; i < kLong; ++i) {
    std::ranges::fill(head.row(0, i), 0.0F);
    std::ranges::fill(head.row(1, i), 0.0F);
    if (i == 0 || i >= 64) continue;
    head.row(0, i)[i] = 3000.7F;
    head.row(1, i)[i] = 0.9F;
  }
  for (const std::string& set : cpu::available_instruction_sets()) {
    const Tensor y = head.run(set);
    EXPECT_EQ(y.data<float>()[0], 127.5F) << set;
    EXPECT_TRUE(rows_are_equal(y, head.inputs[2].tensor(), 1, 64)) << set;
  }
}

TEST(LaneAttention, GivesAScoreOfZeroWhereNoDepthIsShared) {
  Head head = counting_head();
  for (int64_t i = 0; i < kLong; ++i) {
    head.scale_row(0, i, 3.3F);
    head.scale_row(1, i, 3.3F);
    std::ranges::fill(head.row(0, i).first(32), 0.0F);
    std::ranges::fill(head.row(1, i).last(32), 0.0F);
  }
  for (const std::string& set : cpu::available_instruction_sets()) {
    const Tensor y = head.run(set);
    for (int64_t i = 0; i < kLong; ++i) ASSERT_EQ(y.data<float>()[24 * i], 127.5F) << set;
  }
}

TEST(LaneAttention, AveragesValuesWhoseSumWouldOverflow) {
  for (const int64_t queries : {1, 5, 64}) {
    for (const bool is_masked : {false, true}) {
      Head head(queries, 230, 48, is_masked);
      for (int64_t key = 0; key < 230; ++key) head.row(2, key)[3] = 1e38F;
      if (is_masked) {
        for (int64_t query = 0; query < queries; ++query) head.row(3, query)[7] = -INFINITY;
        head.row(2, 7)[3] = NAN;
      }
      expect_kernel("attention", head.g, {head.inputs});
    }
  }
}

TEST(LaneAttention, TakesScoresThatAreFiniteOnlyOnceScaled) {
  for (const std::string& set : cpu::available_instruction_sets()) {
    for (const int64_t queries : {int64_t{1}, int64_t{5}, int64_t{64}, kLong}) {
      SCOPED_TRACE(fmt::format("{}, {} queries", set, queries));
      Head head(queries, kLong, 64, false);
      for (int64_t query = 0; query < queries; ++query)
        std::ranges::fill(head.row(0, query), 4e18F);
      std::ranges::fill(head.row(1, 70), 4e18F);
      const Tensor y = head.run(set);
      for (int64_t query = 0; query < queries; ++query) {
        EXPECT_TRUE(
            std::ranges::equal(std::span(y.data<float>() + query * 24, 24), head.row(2, 70)));
      }
    }
  }
}

TEST(LaneAttention, KeepsAQueryFromItsNeighboursAndFromHiddenKeys) {
  for (const std::string& set : cpu::available_instruction_sets()) {
    for (const float planted : {NAN, INFINITY, 3e38F, -9999.0F, 4.0F, 0.0F}) {
      SCOPED_TRACE(fmt::format("{}, {}", set, planted));
      Head head(kLong + 13, 430, 64, true);
      std::minstd_rand random(1);
      for (int64_t key = 0; key < 430; ++key) {
        // Some keys are too large to pair with some queries.
        head.scale_row(1, key, key % 5 == 0 ? 24 : 1);
        for (int64_t query = 0; query < 77; ++query) {
          const bool hides = query == 3 || (query < 70 && (key % 7 == 2 || key > 150 + query));
          if (hides || random() % 9 == 0) head.row(3, query)[key] = -INFINITY;
        }
      }
      const Tensor clean = head.run(set);
      EXPECT_EQ(clean.data<float>()[3 * 24], 0);
      for (int64_t key = 0; key < 430; ++key) {
        if (key % 7 != 2 && key < 220) continue;
        for (const size_t input : {1, 2}) std::ranges::fill(head.row(input, key), planted);
      }
      std::ranges::fill(head.row(0, 0), planted);
      EXPECT_TRUE(rows_are_equal(head.run(set), clean, 1, 70));
    }
  }
}

TEST(LaneAttention, SpreadsWhatIsNotFiniteAsTheReferenceDoes) {
  for (const bool is_masked : {false, true}) {
    for (size_t input = 0; input < (is_masked ? 4 : 3); ++input) {
      for (const float planted : {NAN, INFINITY, -INFINITY}) {
        SCOPED_TRACE(fmt::format("{} in input {}", planted, input));
        Head head(kLong, kLong, 48, is_masked);
        for (int64_t query = 0; is_masked && query < 30; ++query) head.row(3, query)[9] = -INFINITY;
        head.row(input, 9)[5] = planted;
        expect_kernel("attention", head.g, {head.inputs});
      }
    }
  }
}

TEST(LaneAttention, CountsWeightsThatAreNaNAsZero) {
  TestGraph g;
  Variable* scores = g("MatMul", {g.input({32, 4}), g.input({4, 230})});
  Variable* weights = g("Softmax", {g("Add", {scores, g.input({32, 230})})});
  weights = g("Where", {g("IsNaN", {weights}), g.scalar(0, DataType::Float32), weights});
  g.outputs({g("MatMul", {weights, g.input({230, 5})})});
  Trial trial{g.random_inputs()};
  float* mask = trial.inputs[2].tensor().data<float>();
  std::fill_n(mask, 230, -INFINITY);
  mask[230 + 4] = NAN;
  mask[2 * 230 + 229] = INFINITY;
  expect_kernel("attention", g, trial);
}

}  // namespace
}  // namespace ferrule::testing
