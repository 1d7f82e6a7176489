// Softmax, norms and reductions.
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

}  // namespace
}  // namespace ferrule::testing
