// Softmax, norms and reductions.
#include <cmath>

#include "gpu_kernels/inputs.h"

namespace ferrule::testing {
namespace {

/// For a few lanes, a warp, a block and several blocks, without and with packs.
constexpr std::array<int64_t, 7> kRowLengths{3, 77, 132, 256, 1051, 1052, 8195};

TEST(GpuSoftmax, CoversLengthsAndAxes) {
  for (const int64_t length : kRowLengths) {
    TestGraph g;
    Variable* x = g.input({length > 8000 ? 1 : length > 200 ? 2 : 9, length});
    g.outputs({g("Softmax", {x}), g("LogSoftmax", {x})});
    expect_on_gpu("softmax", g, {random_tensor(x->fact.sizes(), 1, -90, 90)});
  }
  TestGraph g;
  Variable* x = g.input({2, 36, 5});
  g.outputs({g("Softmax", {x}, {{"axis", 1}}), g.add({"Softmax", "", 11}, {x})->output()});
  expect_on_gpu("softmax", g);
  expect_on_gpu("softmax", g, {with_non_finite({2, 36, 5}, 101)});
}

TEST(GpuSoftmax, MergesPartsThatAreHiddenOrNotFinite) {
  constexpr int64_t kLength = 8200;
  Tensor x = random_tensor({4, kLength}, 1, -30, -20);
  auto* at = x.data<float>();
  std::fill_n(at, 8192, -INFINITY);
  at[kLength + 5000] = 0;
  at[2 * kLength + 8199] = NAN;
  at[3 * kLength + 7] = INFINITY;
  for (const char* op_type : {"Softmax", "LogSoftmax"}) {
    TestGraph g;
    g.outputs({g(op_type, {g.input({4, kLength})})});
    const Tensor wanted = run_operator(op_type, {x})[0].tensor();
    const Tensor found = GraphOnGpu(g).run(std::vector<Value>{x})[0].tensor();
    EXPECT_TRUE(close(found, wanted));
    const float top = wanted.data<float>()[kLength + 5000];
    EXPECT_NEAR(found.data<float>()[kLength + 5000], top, 1e-5 * std::abs(top));
  }
}

TEST(GpuNorm, ReadsRowsOfEachType) {
  for (const int64_t length : {12, 24, 768}) {
    TestGraph g;
    Variable* x = from_gemm(g, g.input({3, length}));
    Variable* scale = from_gemm(g, g.input({length}));
    g.outputs({g("LayerNormalization", {x, g.weights({length}), g.weights({length})}),
               g("LayerNormalization", {x, scale}), g("Softmax", {x}),
               g("ReduceMax", {x, g.integers({1})})});
    expect_on_gpu("normalize", g);
  }
}

TEST(GpuNorm, CoversLengthsAndALargeMean) {
  for (const int64_t length : kRowLengths) {
    TestGraph g;
    Variable* x = g.input({length > 8000 ? 1 : length > 200 ? 2 : 9, length});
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

TEST(GpuReduce, CutsALongAxisIntoParts) {
  for (const Shape& shape : {Shape{2, 66000, 1}, Shape{2, 1100, 3}, Shape{2, 1030, 8}}) {
    TestGraph g;
    Variable* x = g.input(ir::to_dims(shape));
    g.outputs({g("ReduceMean", {x, g.integers({1})}), g("ReduceMin", {x, g.integers({1})})});
    expect_on_gpu("reduce", g, {random_tensor(shape, 1, 1, 2)});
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

}  // namespace
}  // namespace ferrule::testing
