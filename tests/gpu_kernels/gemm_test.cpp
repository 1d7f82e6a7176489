// GEMMs, convolutions and pools.
#include <random>

#include "on_gpu.h"

namespace ferrule::testing {
namespace {

/// The low bits of `extras` ask for a bias, a residual, and then relu or another activation.
Variable* with_epilogue(TestGraph& g, Variable* y, const Shape& bias, int extras) {
  if ((extras & 1) != 0) y = g("Add", {y, g.weights(bias)});
  if ((extras & 2) != 0) y = g("Add", {y, g.input(*y->fact.shape)});
  return (extras & 4) != 0 ? g((extras & 8) != 0 ? "Swish" : "Relu", {y}) : y;
}

TEST(GpuGemm, HasEveryEpilogue) {
  for (int extras = 0; extras < 16; ++extras) {
    for (const int64_t columns : {1, 7, 24}) {
      SCOPED_TRACE(fmt::format("extras {}, {} columns", extras, columns));
      TestGraph g;
      Variable* y = extras % 3 == 0
                        ? g("Gemm", {g.input({10, 19}), g.weights({columns, 19})}, {{"transB", 1}})
                        : g("MatMul", {g.input({2, 5, 19}), g.weights({19, columns})});
      g.outputs({with_epilogue(g, y, {columns}, extras)});
      expect_on_gpu(kGemmKernel, g);
    }
  }
}

TEST(GpuGemm, BroadcastsBatchesAndTakesVectors) {
  const std::vector<std::pair<ir::Dims, ir::Dims>> cases{{{2, 3, 4, 5}, {2, 3, 5, 6}},
                                                         {{4, 5}, {3, 5, 6}},
                                                         {{3, 4, 5}, {5, 6}},
                                                         {{2, 1, 4, 5}, {3, 5, 6}},
                                                         {{5}, {3, 5, 6}},
                                                         {{3, 4, 5}, {5}},
                                                         {{5}, {5}}};
  for (const auto& [a, b] : cases) {
    SCOPED_TRACE(fmt::format("{} by {}", a, b));
    TestGraph g;
    Variable* x = g.input(a);
    g.outputs({g("MatMul", {x, g.input(b)}), g("MatMul", {x, g.weights(*ir::to_shape(b), 0, 1)})});
    expect_on_gpu(
        kGemmKernel, g,
        {random_tensor(*ir::to_shape(a), 1, 0, 1), random_tensor(*ir::to_shape(b), 2, 0, 1)});
  }
}

TEST(GpuGemm, ScalesAndTransposesA) {
  for (const bool is_constant : {false, true}) {
    TestGraph g;
    Variable* b = is_constant ? g.weights({19, 7}) : g.input({19, 7});
    g.outputs({g("Gemm", {g.input({19, 10}), b, g.weights({7})},
                 {{"transA", 1}, {"alpha", 0.3F}, {"beta", -2.0F}})});
    expect_on_gpu(kGemmKernel, g);
  }
}

TEST(GpuGemm, UsesOneConstantInTwoLayouts) {
  TestGraph g;
  Variable* table = g.weights({6, 4});
  Variable* rows = g("Gather", {table, g.input({3}, DataType::Int64)});
  g.outputs({g("MatMul", {g("Gemm", {rows, table}, {{"transB", 1}}), table})});
  expect_on_gpu(kGemmKernel, g, {Tensor::from<int64_t>({3}, {5, 0, 2})});
}

/// A window of one or two axes, whose sizes it adds to `input` and `kernel`.
ir::Attributes random_window(std::minstd_rand& random, int rank, ir::Dims& input, Shape& kernel) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Integers strides;
  Integers dilations;
  Integers pads(2 * rank);
  for (int axis = 0; axis < rank; ++axis) {
    kernel.push_back(2 + below(3));
    strides.push_back(1 + below(3));
    dilations.push_back(1 + below(4) / 3);
    pads[axis] = below(kernel.back());
    pads[rank + axis] = below(2) == 0 ? pads[axis] : below(kernel.back());
    input.push_back(kernel.back() * dilations.back() + below(7));
  }
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
}

TEST(GpuConv, CoversWindowsGroupsAndEpilogues) {
  std::minstd_rand random(1);
  for (int i = 0; i < 64; ++i) {
    SCOPED_TRACE(i);
    const bool is_depthwise = i % 5 < 2;
    const int64_t groups = is_depthwise ? 7 + i % 5 : 1 + i % 7 / 5;
    const int64_t depth = is_depthwise ? 1 : 1 + i % 4 + i / 32;
    ir::Dims input{1 + i % 2, groups * depth};
    Shape weights{is_depthwise ? groups : groups * (2 + i % 9), depth};
    ir::Attributes attributes = random_window(random, i % 3 == 0 ? 1 : 2, input, weights);
    attributes.set("group", groups);
    Shape bias = filled(weights.size() - 1, 1);
    bias[0] = weights[0];
    TestGraph g;
    g.outputs(
        {with_epilogue(g, g("Conv", {g.input(input), g.weights(weights)}, attributes), bias, i)});
    expect_on_gpu(is_depthwise ? "depthwise" : kConvKernel, g);
  }
}

TEST(GpuConv, IsAGemmWhereItIsPointwise) {
  for (const int64_t stride : {1, 2}) {
    TestGraph g;
    Variable* y = g("Conv", {g.input({2, 6, 5, 4}), g.weights({9, 6, 1, 1})},
                    {{"strides", Integers{1, stride}}});
    g.outputs({with_epilogue(g, y, {9, 1, 1}, 7)});
    expect_on_gpu(stride == 1 ? kGemmKernel : kConvKernel, g);
  }
}

TEST(GpuConv, TakesTransposedOnes) {
  TestGraph g;
  g.outputs({g("ConvTranspose", {g.input({1, 4, 5, 6}), g.weights({4, 3, 4, 4}), g.weights({3})},
               {{"strides", Integers{2, 2}}, {"pads", Integers(4, 1)}})});
  expect_on_gpu(kConvKernel, g);
}

TEST(GpuPool, CoversWindowsAndChannels) {
  std::minstd_rand random(2);
  for (int i = 0; i < 48; ++i) {
    SCOPED_TRACE(i);
    ir::Dims input{2, 3 + i / 6 % 2};
    Shape kernel;
    ir::Attributes attributes = random_window(random, i % 5 == 0 ? 1 : 2, input, kernel);
    attributes.set("kernel_shape", Integers(kernel.begin(), kernel.end()));
    attributes.set("ceil_mode", i % 2);
    if (i % 3 == 2) attributes.set("count_include_pad", 1);
    TestGraph g;
    g.outputs({g(i % 3 == 0 ? "MaxPool" : "AveragePool", {g.input(input)}, attributes)});
    expect_on_gpu("pool", g, {with_non_finite(*ir::to_shape(input), 53)});
  }
}

}  // namespace
}  // namespace ferrule::testing
