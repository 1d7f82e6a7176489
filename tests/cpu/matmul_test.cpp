#include "activations.h"
#include "base/convert.h"

namespace ferrule::testing {
namespace {

/// A MatMul with constant weights, and a bias and a residual by the low two bits of `extras`.
void expect_linear(int64_t rows, int64_t depth, int64_t columns, int extras) {
  SCOPED_TRACE(fmt::format("{}x{}x{}, extras {}", rows, depth, columns, extras % 4));
  TestGraph g;
  Variable* y = g("MatMul", {g.input({rows, depth}), g.weights({depth, columns})});
  if ((extras & 1) != 0) y = g("Add", {y, g.weights({columns})});
  if ((extras & 2) != 0) y = g("Add", {y, g.input({rows, columns})});
  g.outputs({y});
  expect_kernel("gemm", g);
}

TEST(Linear, CoversEveryRemainderOfRowsAndColumns) {
  int extras = 0;
  for (int64_t rows = 1; rows <= 19; ++rows) {
    for (const int64_t columns : {3, 8, 16, 17, 32, 47, 64, 81}) {
      expect_linear(rows, 9, columns, extras++);
    }
    ++extras;
  }
  for (int64_t columns = 1; columns <= 66; ++columns) expect_linear(7, 5, columns, extras++);
}

TEST(Linear, CoversEveryRemainderOfDepth) {
  for (const int depth : {1, 2, 3, 4, 5, 6, 7, 8, 15, 17, 255, 511, 512, 513, 1030, 1601}) {
    expect_linear(7, depth, 19, depth);
    expect_linear(1, depth, 70, 3);
  }
}

TEST(MatMul, TakesFloat64) {
  for (const int64_t rows : {3, 7, 50}) {
    for (const int64_t columns : {1, 9, 43, 170}) {
      TestGraph g;
      g.outputs({g("MatMul", {g.input({2, 1, rows, 31}, DataType::Float64),
                              g.input({3, 31, columns}, DataType::Float64)})});
      const std::vector<Value> inputs{
          converted(random_tensor({2, 1, rows, 31}, 1), DataType::Float64),
          converted(random_tensor({3, 31, columns}, 2), DataType::Float64)};
      expect_kernel("gemm_float64", g, {inputs, 1e-14});
    }
  }
}

TEST(Linear, CutsLargeGemmsIntoBlocks) {
  expect_linear(601, 33, 37, 3);
  expect_linear(5, 520, 1100, 3);
  expect_linear(1, 300, 1001, 1);
  expect_linear(97, 130, 150, 2);
}

TEST(Linear, AppliesEachActivationOnceAfterTheWholeSum) {
  for (const ActivationCase& activation : every_activation()) {
    for (const int64_t depth : {7, 600}) {
      SCOPED_TRACE(fmt::format("{}, depth {}", activation.op_type, depth));
      TestGraph g;
      const auto [low, high] = bias_range(activation);
      Variable* y = g("MatMul", {g.input({8, depth}), g.weights({depth, 69}, -0.03F, 0.03F)});
      y = g("Add", {g("Add", {y, g.weights({69}, low, high)}), g.input({8, 69})});
      g.outputs({activation(g, y)});
      expect_kernel("gemm", g);
    }
  }
}

TEST(Linear, TakesInputsOfAnyRank) {
  for (const Shape& shape : {Shape{10}, Shape{2, 3, 10}, Shape{2, 1, 3, 2, 10}}) {
    TestGraph g;
    Variable* y = g("MatMul", {g.input(ir::to_dims(shape)), g.weights({10, 21})});
    g.outputs({g("Add", {y, g.weights({21})})});
    expect_kernel("gemm", g);
  }
}

TEST(Linear, WritesOverAResidualThatDies) {
  for (const int64_t depth : {21, 700}) {
    TestGraph g;
    Variable* residual = g("Transpose", {g.input({21, 40})});
    Variable* y = g("Add", {g("MatMul", {g.input({40, depth}), g.weights({depth, 21})}), residual});
    // Here the residual is also the input, so it must not be written over.
    y = g("Add", {g("MatMul", {y, g.weights({21, 21})}), y});
    g.outputs({g("Transpose", {y})});
    expect_kernel("gemm", g);
  }
}

TEST(Linear, KeepsNaNAndInfinityInTheirRows) {
  for (const bool clips : {false, true}) {
    TestGraph g;
    Variable* y = g("MatMul", {g.input({13, 5}), g.weights({5, 19})});
    g.outputs({clips ? g("Relu", {y}) : y});
    expect_kernel("gemm", g, {{with_non_finite({13, 5}, 11)}});
  }
}

TEST(Linear, PacksSharedWeightsForEachUse) {
  TestGraph g;
  Variable* x = g.input({4, 19});
  Variable* w = g.weights({19, 19});
  g.outputs({g("Gemm", {x, w}), g("Gemm", {x, w}, {{"transB", 1}}), g("MatMul", {x, w}),
             g("Add", {w, g.input({19})})});
  expect_kernel("gemm", g);
}

TEST(Gemm, CoversEveryVariant) {
  for (int variant = 0; variant < 16; ++variant) {
    for (const Shape& addend : {Shape{}, Shape{18}, Shape{1, 18}, Shape{7, 1}, Shape{7, 18}}) {
      SCOPED_TRACE(fmt::format("variant {}, addend {}", variant, addend));
      const int trans_b = variant & 1;
      const bool is_constant = (variant & 2) != 0;
      const int trans_a = variant >> 2 & 1;
      const bool is_scaled = (variant & 8) != 0;
      TestGraph g;
      const Shape b = trans_b != 0 ? Shape{18, 11} : Shape{11, 18};
      g.outputs({g("Gemm",
                   {g.input(trans_a != 0 ? ir::Dims{11, 7} : ir::Dims{7, 11}),
                    is_constant ? g.weights(b) : g.input(ir::to_dims(b)),
                    addend.empty() ? nullptr : g.weights(addend)},
                   {{"transA", trans_a},
                    {"transB", trans_b},
                    {"alpha", is_scaled ? 0.5F : 1.0F},
                    {"beta", is_scaled ? -2.0F : 1.0F}})});
      expect_kernel("gemm", g);
    }
  }
}

TEST(Gemm, DoesNotReadAnAddendWhoseBetaIsZero) {
  TestGraph g;
  g.outputs({g("Gemm", {g.input({7, 11}), g.weights({11, 18}), g.input({18})}, {{"beta", 0.0F}})});
  Trial trial{g.random_inputs()};
  trial.inputs[1].tensor().data<float>()[3] = NAN;
  expect_kernel("gemm", g, trial);
}

TEST(MatMul, BroadcastsOperandsThatVary) {
  const std::vector<std::pair<Shape, Shape>> cases{
      {{5}, {5}},
      {{5}, {5, 17}},
      {{7, 5}, {5}},
      {{2, 7, 5}, {5}},
      {{5}, {3, 5, 9}},
      {{5}, {1, 5, 9}},
      {{7, 33}, {33, 65}},
      {{2, 7, 5}, {5, 9}},
      {{7, 5}, {2, 5, 9}},
      {{3, 7, 5}, {3, 5, 1}},
      {{2, 1, 7, 5}, {7, 5, 20}},
      {{2, 3, 1, 5}, {2, 1, 5, 20}},
      {{2, 50, 70}, {2, 70, 130}},
      {{3, 600}, {600, 70}},
  };
  for (const auto& [a, b] : cases) {
    SCOPED_TRACE(fmt::format("{} times {}", a, b));
    TestGraph g;
    g.outputs({g("MatMul", {g.input(ir::to_dims(a)), g.input(ir::to_dims(b))})});
    expect_kernel("gemm", g);
  }
}

TEST(MatMul, TakesSizesOfZero) {
  for (const Shape& sizes : {Shape{0, 4, 5}, Shape{3, 0, 5}, Shape{3, 4, 0}}) {
    SCOPED_TRACE(to_string(sizes));
    TestGraph g;
    Variable* x = g.input({sizes[0], sizes[1]});
    g.outputs({g("MatMul", {x, g.input({sizes[1], sizes[2]})}),
               g("Gemm", {x, g.weights({sizes[1], sizes[2]}), g.weights({sizes[2]})})});
    expect_same_answer(g);
  }
}

TEST(Linear, RunsAFewRowsOverSeveralPanels) {
  for (const int64_t rows : {1, 2, 3}) {
    for (const int64_t columns : {64, 97, 128, 200, 257, 400}) {
      expect_linear(rows, 19, columns, static_cast<int>(rows + columns));
    }
    expect_linear(rows, 1100, 270, 3);
  }
}

TEST(MatMul, MultipliesSingleRowsInPlace) {
  for (const int64_t depth : {1, 17, 300}) {
    for (const int64_t columns : {1, 7, 64, 83, 270}) {
      SCOPED_TRACE(fmt::format("depth {}, {} columns", depth, columns));
      TestGraph g;
      g.outputs({g("MatMul", {g.input({2, 1, 1, depth}), g.input({3, depth, columns})}),
                 g("Gemm", {g.input({1, depth}), g.input({columns, depth})}, {{"transB", 1}})});
      Trial trial;
      for (const Value& input : g.random_inputs()) {
        trial.inputs.emplace_back(random_tensor(input.tensor().shape(), depth, 0, 1));
      }
      expect_kernel("gemm_row", g, trial);
      trial.inputs[1] = with_non_finite({3, depth, columns}, 211);
      expect_kernel("gemm_row", g, trial);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
