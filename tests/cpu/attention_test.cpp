#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "passes/fuse/fuse.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

/// `k` is already transposed.
Variable* attend(TestGraph& g, Variable* q, Variable* k, Variable* v, Variable* mask = nullptr,
                 bool zero_nan = false) {
  Variable* scores = g("Mul", {g("MatMul", {q, k}), g.scalar(0.7, DataType::Float32)});
  Variable* weights = g("Softmax", {mask == nullptr ? scores : g("Add", {scores, mask})});
  if (zero_nan) {
    weights = g("Where", {g("IsNaN", {weights}), g.scalar(0, DataType::Float32), weights});
  }
  return g("MatMul", {weights, v});
}

TEST(Attention, CoversTheRemaindersOfEachSize) {
  int count = 0;
  for (const int64_t queries : {1, 5, 6, 13, 16, 25, 47, 77}) {
    for (const int64_t keys : {1, 3, 16, 17, 65, 201, 600}) {
      const int64_t heads = 1 + count % 4;
      const int64_t depth = 1 + count * 7 % 23;
      const int64_t width = 1 + count * 11 % 70;
      SCOPED_TRACE(fmt::format("{} heads, {} queries, {} keys, depth {}, width {}", heads, queries,
                               keys, depth, width));
      TestGraph g;
      g.outputs({attend(g, g.input({heads, queries, depth}), g.input({heads, depth, keys}),
                        g.input({heads, keys, width}),
                        ++count % 5 < 2 ? g.input({queries, keys}) : nullptr)});
      expect_kernel("attention", g);
    }
  }
}

/// Queries from a layer, whose precision attention follows.
Variable* projected(TestGraph& g, int64_t queries, int64_t depth, ir::Attributes attributes = {}) {
  return g("MatMul", {g.input({2, queries, 8}), g.weights({8, depth}, -0.3F, 0.3F)},
           std::move(attributes));
}

TEST(Attention, CoversEachRemainderAndOrderInBFloat16) {
  int count = 0;
  for (const int64_t queries : {15, 16, 53}) {
    for (const int64_t keys : {2, 17, 32, 33, 65, 130, 601}) {
      const int64_t depth = 2 + count * 11 % 70;
      const int64_t width = 2 + count * 13 % 90;
      SCOPED_TRACE(
          fmt::format("{} queries, {} keys, depth {}, width {}", queries, keys, depth, width));
      TestGraph g;
      const auto matrix = [&](int64_t rows, int64_t columns, bool is_transposed) {
        return is_transposed ? g.transpose(g.input({2, columns, rows}), {0, 2, 1})
                             : g.input({2, rows, columns});
      };
      ++count;
      g.outputs({attend(g, projected(g, queries, depth), matrix(depth, keys, count % 2 == 0),
                        matrix(keys, width, count % 4 < 2))});
      const Trial trial{.tolerance = 2e-2, .half_type = DataType::BFloat16};
      for (const auto& [set, kernels] : expect_same_answer(g, trial)) {
        EXPECT_EQ(kernels.back(),
                  cpu::has_bf16(set) && queries >= 16 ? "bf16_attention" : "attention");
      }
    }
  }
}

TEST(Attention, StaysInFloat32WithTheLayerThatMakesItsQueries) {
  TestGraph g;
  g.outputs({attend(g, projected(g, 20, 6, {{passes::kFp32Mark, 1}}), g.input({2, 6, 9}),
                    g.input({2, 9, 5}))});
  expect_kernel("attention", g, {.half_type = DataType::BFloat16});
}

TEST(Attention, IgnoresHiddenKeysAndValuesInBFloat16) {
  TestGraph g;
  Variable* q = g.reshape(projected(g, 20, 6), {2, 1, 20, 6});
  Variable* k = g.input({2, 1, 9, 6});
  Variable* v = g.input({2, 1, 9, 6});
  Tensor mask = Tensor::from<float>({1, 9}, {0, 0, 0, -INFINITY, 0, 0, 0, 0, -INFINITY});
  Variable* masks = g("Expand", {g.constant(mask), g.integers({20, 9})});
  g.outputs({g.add({"Attention", "", 23}, {q, k, v, masks})->output()});
  CompiledGraph compiled(g, {}, 1, SIZE_MAX, DataType::BFloat16);
  const std::vector<Value> clean = g.random_inputs();
  const std::vector<Value> expected = compiled.run(clean);
  for (const float planted : {NAN, INFINITY, std::numeric_limits<float>::max()}) {
    std::vector<Value> inputs = g.random_inputs();
    for (const int input : {1, 2}) {
      for (const int key : {3, 8})
        std::fill_n(inputs[input].tensor().data<float>() + 6 * key, 6, planted);
    }
    compiled.check(inputs, expected, 0);
    EXPECT_EQ(compiled.kernels().back(), cpu::has_bf16() ? "bf16_attention" : "attention");
  }
}

TEST(Attention, KeepsTheLargestFloatsFiniteInBFloat16) {
  TestGraph g;
  Variable* q = projected(g, 20, 6);
  Variable* k = g.input({2, 6, 3});
  Variable* v = g.input({2, 3, 5});
  g.outputs({attend(g, q, k, v, g.constant(Tensor::from<float>({3}, {-INFINITY, 0, 0})))});
  Trial trial{g.random_inputs(), 2e-2, DataType::BFloat16};
  std::fill_n(trial.inputs[2].tensor().data<float>(), 5, std::numeric_limits<float>::lowest());
  expect_same_answer(g, trial);
}

TEST(Attention, BroadcastsMasksAndHeads) {
  const std::vector<Shape> masks{{9},          {1, 9},       {7, 9},       {3, 1, 9}, {2, 1, 1, 9},
                                 {2, 3, 7, 9}, {1, 3, 7, 9}, {2, 1, 7, 9}, {7, 1},    {}};
  for (Shape mask : masks) {
    for (const auto& [key_heads, queries] : {std::pair(1, 7), {3, 7}, {1, 45}, {3, 45}}) {
      std::ranges::replace(mask, 7, queries);
      SCOPED_TRACE(fmt::format("mask {}, {} key heads", mask, key_heads));
      TestGraph g;
      g.outputs({attend(g, g.input({1, 3, queries, 4}), g.input({1, key_heads, 4, 9}),
                        g.input({2, key_heads, 9, 5}), g.input(ir::to_dims(mask)))});
      if (!mask.empty() && mask.back() == 9) {
        expect_kernel("attention", g);
      } else {
        expect_same_answer(g);
      }
    }
  }
}

TEST(Attention, LetsAMaskOrTheValuesGrowTheResult) {
  TestGraph g;
  Variable* k = g.input({1, 4, 9});
  Variable* v = g.input({1, 9, 5});
  g.outputs({attend(g, g.input({1, 1, 4}), k, v, g.input({6, 9})),
             attend(g, g.input({1, 6, 4}), k, v, g.input({3, 6, 9})),
             attend(g, g.input({1, 6, 4}), g.input({1, 4, 1}), v, g.input({6, 9}))});
  expect_same_answer(g);
}

TEST(Attention, ReadsAndWritesHeadsByStride) {
  TestGraph g;
  const auto heads = [&](int64_t tokens, const Integers& axes) {
    return g.transpose(g.input({2, tokens, 3, 10}), axes);
  };
  Variable* y = attend(g, heads(29, {0, 2, 1, 3}), heads(21, {0, 2, 3, 1}), heads(21, {0, 2, 1, 3}),
                       g.input({2, 1, 1, 21}));
  g.outputs({g.transpose(y, {0, 2, 1, 3})});
  for (const auto& [set, kernels] : expect_same_answer(g)) {
    EXPECT_EQ(kernels, Names{"attention"}) << set;
  }
}

TEST(Attention, CoversEveryPermutationOfEachOperand) {
  int count = 0;
  for (size_t which = 0; which < 4; ++which) {
    for (Integers axes{0, 1, 2, 3}; std::next_permutation(axes.begin(), axes.end());) {
      SCOPED_TRACE(fmt::format("operand {} by {}", which, Shape(axes)));
      TestGraph g;
      std::vector<Variable*> operands;
      const int64_t queries = ++count % 2 == 0 ? 5 : 15;
      for (const Shape& shape : {Shape{2, 3, queries, 4}, Shape{2, 3, 4, 9}, Shape{2, 3, 9, 5}}) {
        ir::Dims stored = ir::to_dims(shape);
        const bool is_permuted = operands.size() == which;
        for (size_t i = 0; i < 4 && is_permuted; ++i) stored[axes[i]] = shape[i];
        operands.push_back(is_permuted ? g.transpose(g.input(stored), axes) : g.input(stored));
      }
      Variable* y = attend(g, operands[0], operands[1], operands[2]);
      g.outputs({which == 3 ? g.transpose(y, axes) : y});
      if (axes[3] == 3 || (which > 0 && axes[2] == 3)) {
        expect_kernel("attention", g);
      } else {
        expect_same_answer(g);
      }
    }
  }
}

TEST(Attention, GivesNaNOrZeroForARowThatIsAllMasked) {
  for (const float masked : {-INFINITY, -3e38F}) {
    for (const bool zero_nan : {false, true}) {
      SCOPED_TRACE(fmt::format("mask {}, zero_nan {}", masked, zero_nan));
      TestGraph g;
      Variable* mask = g.input({19, 19});
      g.outputs({attend(g, g.input({19, 4}), g.input({4, 19}), g.input({19, 5}), mask, zero_nan)});
      Trial trial{g.random_inputs()};
      for (int i = 0; i < 19 * 19; ++i) {
        trial.inputs[0].tensor().data<float>()[i] = i % 19 >= i / 19 ? masked : 0;
      }
      expect_kernel("attention", g, trial);
    }
  }
}

TEST(Attention, TakesSizesOfZero) {
  for (size_t empty = 0; empty < 5; ++empty) {
    SCOPED_TRACE(empty);
    Shape n{2, 3, 4, 5, 6};
    n[empty] = 0;
    TestGraph g;
    g.outputs({attend(g, g.input({n[0], n[1], n[2]}), g.input({n[0], n[2], n[3]}),
                      g.input({n[0], n[3], n[4]}))});
    expect_same_answer(g);
  }
}

TEST(Attention, ReadsTheKeysAndValuesOfOneQueryInEitherOrder) {
  for (int order = 0; order < 4; ++order) {
    for (const int64_t keys : {1, 19, 300}) {
      SCOPED_TRACE(fmt::format("order {}, {} keys", order, keys));
      TestGraph g;
      const auto operand = [&](int64_t rows, int64_t columns, bool is_turned) {
        return is_turned ? g.transpose(g.input({columns, 3, rows}), {1, 2, 0})
                         : g.input({3, rows, columns});
      };
      g.outputs({attend(g, g.input({3, 1, 21}), operand(21, keys, order % 2 == 1),
                        operand(keys, 70, order >= 2), g.input({keys}))});
      expect_kernel("attention", g);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
