#include <algorithm>
#include <cmath>

#include "ops/interpreter.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

TEST(TransposedConv, CoversKernelsStridesAndCrops) {
  int count = 0;
  for (int64_t kernel = 1; kernel <= 5; ++kernel) {
    for (int64_t stride = 1; stride <= std::min<int64_t>(kernel, 3); ++stride) {
      for (int64_t crop = 0; crop < 16; ++crop) {
        const Integers pads{crop / 4, crop % 4};
        const int64_t extra = ++count / 3 % stride;
        SCOPED_TRACE(fmt::format("kernel {}, stride {}, pads {}, extra {}", kernel, stride,
                                 Shape(pads), extra));
        TestGraph g;
        g.outputs({g(
            "ConvTranspose",
            {g.input({2, 3, 7}), g.weights({3, 2, kernel}),
             count % 2 == 0 ? g.weights({2}) : nullptr},
            {{"strides", Integers{stride}}, {"pads", pads}, {"output_padding", Integers{extra}}})});
        expect_kernel("conv", g);
      }
    }
  }
}

TEST(TransposedConv, TakesGroups) {
  for (const auto& [groups, filters] : {std::pair(2, 3), std::pair(3, 1), std::pair(6, 1)}) {
    SCOPED_TRACE(groups);
    TestGraph g;
    g.outputs({g("ConvTranspose",
                 {g.input({2, 6, 5, 4}), g.weights({6, filters, 4, 3}),
                  g.weights({int64_t{groups} * filters})},
                 {{"group", groups}, {"strides", Integers{2, 2}}, {"pads", Integers(4, 1)}})});
    expect_kernel(groups == 6 ? "depthwise" : "conv", g);
  }
}

TEST(TransposedConv, TakesImagesAndVolumesOfFreeSizes) {
  for (const Shape& weights : {Shape{3, 5, 4, 3}, Shape{3, 2, 2, 3, 2}}) {
    TestGraph g;
    ir::Dims shape{Dim::symbol("n"), 3, Dim::symbol("h"), Dim::symbol("w")};
    if (weights.size() == 5) shape.push_back(2);
    Integers strides(weights.size() - 2, 2);
    strides[1] = 3;
    Variable* y = g("ConvTranspose", {g.input(shape), g.weights(weights), g.weights({weights[1]})},
                    {{"strides", strides}});
    g.outputs({g("Relu", {y})});
    for (const int64_t size : {1, 4}) expect_kernel("conv", g, {g.random_inputs(size)});
    Shape empty = g.random_inputs()[0].tensor().shape();
    empty[0] = 0;
    expect_same_answer(g, {{random_tensor(empty, 1)}});
  }
}

TEST(TransposedConv, KeepsNaNAndInfinityInTheirWindows) {
  for (int64_t kernel = 2; kernel <= 5; ++kernel) {
    for (const Integers& strides : {Integers{2, 2}, Integers{2, 3}, Integers{3, 1}}) {
      SCOPED_TRACE(fmt::format("kernel {}, strides {}", kernel, Shape(strides)));
      TestGraph g;
      g.outputs({g("ConvTranspose", {g.input({1, 2, 6, 7}), g.weights({2, 3, 3, kernel + 1})},
                   {{"strides", strides}, {"pads", Integers{1, kernel / 2, 0, 1}}})});
      expect_kernel("conv", g, {{with_non_finite({1, 2, 6, 7}, 25)}});
    }
  }
}

TEST(TransposedConv, TakesEmptySignalsAndRefusesCropsThatAreTooLong) {
  for (int i = 0; i < 96; ++i) {
    const int64_t size = i % 2;
    const int64_t kernel = 2 + i / 2 % 3;
    const Integers pads{i / 6 % 4, i / 24};
    SCOPED_TRACE(fmt::format("size {}, kernel {}, pads {}", size, kernel, Shape(pads)));
    TestGraph g;
    g.outputs({g("ConvTranspose",
                 {g.input({1, 2, Dim::symbol("w")}), g.weights({2, 3, kernel}), g.weights({3})},
                 {{"strides", Integers{2}}, {"pads", pads}})});
    const std::vector<Value> inputs = g.random_inputs(size);
    if (kernel >= pads[0] + pads[1]) {
      expect_same_answer(g, {inputs});
    } else {
      EXPECT_THROW(ops::interpret(g.graph(), inputs), Error);
      EXPECT_THROW(CompiledGraph(g).run(inputs), Error);
    }
  }
}

TEST(TransposedConv, LeavesWhatHasNoSuchPhases) {
  const std::vector<ir::Attributes> cases{
      {{"dilations", Integers{2}}},
      {{"strides", Integers{4}}},
      {{"strides", Integers{2}}, {"output_shape", Integers{10}}},
      {{"strides", Integers{2}}, {"auto_pad", std::string("SAME_UPPER")}}};
  for (const ir::Attributes& attributes : cases) {
    TestGraph g;
    g.outputs({g("ConvTranspose", {g.input({1, 4, 5}), g.weights({4, 2, 3})}, attributes)});
    expect_same_answer(g);
    EXPECT_EQ(op_types(CompiledGraph(g).graph()), Names{"ConvTranspose"});
  }
}

}  // namespace
}  // namespace ferrule::testing
