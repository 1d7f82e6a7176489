// Softmax, norms, sums and means.
#include <cmath>

#include "backends/cpu/backend.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

Integers row_widths() {
  return {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 100, 4099};
}

TEST(Softmax, CoversEveryRemainder) {
  for (const int64_t width : row_widths()) {
    SCOPED_TRACE(width);
    TestGraph g;
    g.outputs({g("Softmax", {g.input({5, width})})});
    expect_kernel("softmax", g, {{random_tensor({5, width}, 1, -10, 10)}, 2e-6});
    // Lanes past the end hold zero, which must not count as the largest.
    expect_kernel("softmax", g, {{random_tensor({5, width}, 2, -1010, -1000)}, 2e-6});
  }
}

TEST(Softmax, ReadsItsAxisByTheOpset) {
  for (const int opset : {11, 13}) {
    for (int axis = -3; axis < 3; ++axis) {
      SCOPED_TRACE(fmt::format("opset {}, axis {}", opset, axis));
      TestGraph g;
      g.outputs(
          {g.add({"Softmax", "", opset, "", {{"axis", axis}}}, {g.input({2, 3, 5})})->output()});
      if (opset == 11 || axis == -1 || axis == 2) {
        expect_kernel("softmax", g);
      } else {
        expect_same_answer(g);
      }
    }
  }
}

TEST(Softmax, KeepsNaNAndInfinityInTheirRows) {
  Tensor x = with_non_finite({30, 19}, 41);
  std::fill_n(x.data<float>(), 19, -INFINITY);
  TestGraph g;
  g.outputs({g("Softmax", {g.input({30, 19})})});
  expect_kernel("softmax", g, {{x}});
}

TEST(Norm, CoversEveryRemainder) {
  for (const int64_t width : row_widths()) {
    SCOPED_TRACE(width);
    TestGraph g;
    Variable* x = g.input({5, width});
    Variable* scale = g.input({width});
    g.outputs({g("LayerNormalization", {x, scale, g.input({width})}),
               g("LayerNormalization", {x, scale}, {{"epsilon", 0.25F}}),
               g("RMSNormalization", {x, scale})});
    expect_kernel("normalize", g);
  }
}

TEST(Norm, SurvivesALargeMeanAndKeepsNaNInItsRow) {
  TestGraph g;
  Variable* x = g.input({9, 3, 25});
  g.outputs({g("LayerNormalization", {x, g.weights({3, 25}), g.weights({3, 25})}, {{"axis", 1}}),
             g("RMSNormalization", {x, g.weights({25})})});
  expect_kernel("normalize", g, {{random_tensor({9, 3, 25}, 1, 9999, 10001)}});
  expect_kernel("normalize", g, {{with_non_finite({9, 3, 25}, 170)}});
}

TEST(Norm, LeavesBroadcastScalesStatisticsAndEmptyInputsRight) {
  TestGraph g;
  Variable* x = g.input({4, 4, 4});
  std::vector<Variable*> outputs = g.multi("LayerNormalization", {x, g.weights({4})}, 3);
  for (const Shape& scale : {Shape{1}, Shape{4, 1}, Shape{4, 4}, Shape{4, 1, 4}}) {
    outputs.push_back(g("LayerNormalization", {x, g.weights(scale)}));
    outputs.push_back(g("LayerNormalization", {x, g.weights(scale)}, {{"axis", 1}}));
  }
  outputs.push_back(g("LayerNormalization", {g.input({0, 4}), g.weights({4})}));
  outputs.push_back(g("Softmax", {g.input({4, 0})}));
  g.outputs(outputs);
  expect_same_answer(g);
}

TEST(Reduction, CoversEverySetOfAxes) {
  for (const Shape& shape : {Shape{2, 3, 5, 19}, Shape{3, 1, 70, 9}, Shape{5, 4, 1, 1}}) {
    for (int set = 0; set < 16; ++set) {
      Integers axes;
      for (int axis = 0; axis < 4; ++axis) {
        if ((set >> axis & 1) != 0) axes.push_back(set % 3 == 0 ? axis - 4 : axis);
      }
      SCOPED_TRACE(fmt::format("{} over {}", shape, Shape(axes)));
      TestGraph g;
      Variable* x = g.input(ir::to_dims(shape));
      g.outputs({g("ReduceSum", {x, g.integers(axes)}, {{"keepdims", 0}}),
                 g("ReduceMean", {x, g.integers(axes)})});
      const Trial trial{{random_tensor(shape, 1, 0, 1)}};
      if (axes.empty() || axes.back() - axes.front() + 1 == std::ssize(axes)) {
        expect_kernel("reduce", g, trial);
      } else {
        expect_same_answer(g, trial);
      }
    }
  }
}

TEST(Reduction, CoversEveryRemainderAndLongSums) {
  std::vector<Shape> shapes{{1, 300000, 1}, {2, 40000, 3}, {3, 65, 130}};
  for (const int64_t width : row_widths()) {
    shapes.push_back({3, width, 1});
    shapes.push_back({2, 5, width});
  }
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(to_string(shape));
    TestGraph g;
    Variable* x = g.input(ir::to_dims(shape));
    g.outputs({g("ReduceMean", {x, g.integers({1})}), g("GlobalAveragePool", {x})});
    expect_kernel("reduce", g, {{random_tensor(shape, 1, 0, 1)}, 2e-6});
  }
}

TEST(Reduction, PassesNaNOnAndSumsNothing) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("rows"), 21});
  g.outputs({g("ReduceSum", {x, g.integers({0})}), g("ReduceSum", {x, g.integers({1})})});
  expect_kernel("reduce", g, {{with_non_finite({9, 21}, 40)}});
  expect_same_answer(g, {{random_tensor({0, 21}, 1)}});
}

TEST(Softmax, CoversColumnsAndShortRows) {
  std::vector<Shape> shapes{{2, 300, 70}, {9000, 3, 1}};
  for (const int64_t inner : {2, 7, 16, 17, 64, 65, 131})
    shapes.push_back({2, 1 + inner % 9, inner});
  for (int64_t width = 1; width <= 13; ++width) shapes.push_back({120 + width * 2, width, 1});
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(to_string(shape));
    TestGraph g;
    g.outputs({g("Softmax", {g.input(ir::to_dims(shape))}, {{"axis", 1}})});
    expect_kernel("softmax", g, {{random_tensor(shape, 1, -200, -180)}});
    expect_kernel("softmax", g, {{with_non_finite(shape, 29)}});
  }
}

TEST(Reduction, FindsMaximaAndPassesNaNOn) {
  for (const Shape& shape : {Shape{3, 1, 1}, Shape{2, 5, 7}, Shape{2, 16, 33}, Shape{3, 70, 19},
                             Shape{2, 4200, 3}, Shape{2, 3, 131}}) {
    SCOPED_TRACE(to_string(shape));
    TestGraph g;
    Variable* x = g.input(ir::to_dims(shape));
    g.outputs({g("ReduceMax", {x, g.integers({1})}), g("GlobalMaxPool", {x}), g("ReduceMax", {x})});
    expect_kernel("reduce", g, {{random_tensor(shape, 1, -9, -1)}, 0});
    expect_kernel("reduce", g, {{with_non_finite(shape, 53)}, 0});
  }
}

TEST(LogSoftmax, CoversRowsColumnsAndWhatIsNotFinite) {
  for (const int64_t width : row_widths()) {
    for (const int axis : {0, 1}) {
      SCOPED_TRACE(fmt::format("width {}, axis {}", width, axis));
      TestGraph g;
      g.outputs({g("LogSoftmax", {g.input({70, width})}, {{"axis", axis}})});
      expect_kernel("softmax", g, {{random_tensor({70, width}, 1, -10, 10)}, 2e-6});
      expect_kernel("softmax", g, {{random_tensor({70, width}, 2, -1200, -1000)}, 2e-6});
      expect_kernel("softmax", g, {{with_non_finite({70, width}, 211)}, 2e-6});
    }
  }
}

TEST(LogSoftmax, KeepsALogarithmNearZeroAccurate) {
  for (const int64_t width : {3, 40}) {
    TestGraph g;
    g.outputs({g("LogSoftmax", {g.input({2, width})})});
    std::vector<float> x(2 * width, -INFINITY);
    x[0] = x[width] = x[width + 2] = 5;
    x[1] = -25;
    for (const std::string& set : cpu::available_instruction_sets()) {
      const std::vector<Value> inputs{Tensor::from({2, width}, x)};
      const Tensor y = CompiledGraph(g, set).check(inputs)[0].tensor();
      EXPECT_NEAR(y.data<float>()[0] / -std::exp(-30.0), 1, 2e-6) << set;
      EXPECT_NEAR(y.data<float>()[width], -std::log(2.0), 3e-7) << set;
    }
  }
}

TEST(Reduction, FindsMinimaAndSumsMagnitudes) {
  for (const char* type : {"ReduceMin", "ReduceL1"}) {
    for (const Integers& axes : {Integers{1}, {-1}, {1, 2}}) {
      TestGraph g;
      g.outputs(
          {g(type, {g.input({9, 7, 19}), g.integers(axes)}, {{"keepdims", axes[0] == 1 ? 1 : 0}})});
      expect_kernel("reduce", g);
      expect_kernel("reduce", g, {{with_non_finite({9, 7, 19}, 211)}});
    }
    TestGraph g;
    g.outputs({g(type, {g.input({3, 0}), g.integers({1})})});
    expect_same_answer(g);
  }
}

}  // namespace
}  // namespace ferrule::testing
