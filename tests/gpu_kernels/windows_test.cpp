// The unrolled kernels for pools and depthwise convolution.
#include "gpu_kernels/inputs.h"

namespace ferrule::testing {
namespace {

/// A picture of `channels` channels from a convolution, so in the precision's type.
Variable* feature_map(TestGraph& g, int64_t channels, int64_t height, int64_t width) {
  return g("Conv", {g.input({2, 1, height, width}), g.weights({channels, 1, 1, 1})});
}

Variable* depthwise(TestGraph& g, Variable* x, int64_t side, int64_t stride, bool has_bias) {
  const int64_t channels = x->fact.sizes()[1];
  return g("Conv",
           {x, g.weights({channels, 1, side, side}), has_bias ? g.weights({channels}) : nullptr},
           {{"group", channels},
            {"strides", Integers{stride, stride}},
            {"pads", Integers{side / 2, side / 2, side / 2, side / 2 - 1}}});
}

TEST(GpuDepthwise, CoversSidesStridesAndActivations) {
  for (const int64_t side : {3, 5}) {
    TestGraph g;
    Variable* x = feature_map(g, 12, 7, 10);
    Variable* residual = depthwise(g, x, side, 1, false);
    g.outputs({g("Relu", {depthwise(g, x, side, 2, true)}),
               g("HardSwish", {depthwise(g, x, side, 3, false)}),
               g("Swish", {g("Add", {depthwise(g, x, side, 1, true), residual})}),
               g("Softplus", {depthwise(g, x, side, 1, true)})});
    expect_on_gpu("depthwise", g);
  }
}

TEST(GpuDepthwise, MakesSeveralPixelsInAThreadOfALargeImage) {
  for (const int64_t stride : {1, 2}) {
    for (const int64_t side : {3, 5}) {
      // Over 2^18 results, in lines whose last tile of pixels is partial.
      TestGraph g;
      g.outputs({depthwise(g, g.input({2, 64, 2, 1026 * stride * stride}), side, stride, true)});
      const std::vector<Value> inputs{with_non_finite(g.graph().inputs[0]->fact.sizes(), 5003)};
      EXPECT_TRUE(
          close(GraphOnGpu(g).run(inputs)[0].tensor(), CompiledGraph(g).run(inputs)[0].tensor()));
    }
  }
}

TEST(GpuPool, TakesPacksOfEachTypeAndLargeWindows) {
  TestGraph g;
  Variable* x = feature_map(g, 16, 9, 8);
  std::vector<Variable*> outputs{g("GlobalAveragePool", {x})};
  for (const char* op_type : {"MaxPool", "AveragePool"}) {
    for (const int64_t side : {2, 3, 7}) {
      outputs.push_back(g(op_type, {x},
                          {{"kernel_shape", Integers{side, side}},
                           {"strides", Integers{2, 2}},
                           {"pads", Integers(4, side / 2)}}));
    }
  }
  g.outputs(outputs);
  expect_on_gpu("pool", g);
}

}  // namespace
}  // namespace ferrule::testing
