#include <cmath>

#include "base/tensors.h"
#include "ops/composite.h"
#include "ops/nn/transposed_window.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;
using Sizes = std::vector<int64_t>;

TEST(Conv, KeepsSymbolicSizesAndCountsItsWork) {
  TestGraph g;
  const Variable* y =
      g("Conv", {g.input({Dim::symbol("n"), 4, Dim::symbol("h"), 8}), g.weights({6, 2, 3, 3})},
        {{"group", 2}, {"pads", Sizes{1, 1, 1, 1}}, {"strides", Sizes{1, 2}}});
  EXPECT_EQ(to_string(*y->fact.shape), "n x 6 x h x 4");
  y = g("Conv", {g.input({1, 4, 5}), g.weights({6, 4, 3})});
  EXPECT_EQ(ops::flops_of(*y->producer()), 2 * (6 * 3) * (4 * 3));
}

TEST(Conv, RefusesWeightsThatDoNotFit) {
  const auto error = [](const Shape& weights, const ir::Attributes& attributes = {}) {
    return error_of([&] {
      run_operator("Conv", {random_tensor({1, 4, 5}, 1), random_tensor(weights, 2)}, attributes);
    });
  };
  EXPECT_THAT(error({2, 3, 1}), HasSubstr("the input has 4 channels"));
  EXPECT_THAT(error({2, 4, 6}), HasSubstr("a window of 6 does not fit in a size of 5"));
  EXPECT_THAT(error({3, 2, 1}, {{"group", 2}}), HasSubstr("cannot be split into 2 groups"));
  EXPECT_THAT(error({2, 4, 1}, {{"group", 0}}), HasSubstr("\"group\" must be from 1"));
}

TEST(Conv, GivesTheBiasForNoInputChannels) {
  const Tensor x(DataType::Float32, {1, 0, 2});
  const Tensor bias = Tensor::from<float>({1}, {7});
  for (const auto& [op_type, weights] :
       {std::pair{"Conv", Shape{1, 0, 1}}, std::pair{"ConvTranspose", Shape{0, 1, 1}}}) {
    EXPECT_TRUE(
        close(run_operator(op_type, {x, Tensor(DataType::Float32, weights), bias})[0].tensor(),
              Tensor::from<float>({1, 1, 2}, {7, 7})));
  }
}

TEST(ConvTranspose, ResolvesItsPadding) {
  const auto pads = [](const ir::Attributes& attributes) {
    const ops::Window window = ops::TransposedWindowAttributes(attributes).place(Ints{4}, Ints{5});
    return Sizes{window.input[0], window.pads_begin[0], window.pads_end[0]};
  };
  const ir::Attribute stride{"strides", Sizes{2}};
  EXPECT_EQ(pads({stride, {"auto_pad", "SAME_UPPER"}}), (Sizes{8, 1, 2}));
  EXPECT_EQ(pads({stride, {"auto_pad", "SAME_LOWER"}}), (Sizes{8, 2, 1}));
  EXPECT_EQ(pads({stride, {"output_shape", Sizes{12}}}), (Sizes{12, 0, -1}));
}

TEST(MaxPool, PassesNaNOn) {
  const Tensor x = Tensor::from<float>({1, 1, 4}, {NAN, 1, 2, NAN});
  EXPECT_TRUE(close(run_operator("MaxPool", {x}, {{"kernel_shape", Sizes{2}}})[0].tensor(),
                    Tensor::from<float>({1, 1, 3}, {NAN, 2, NAN})));
}

TEST(MaxPool, VisitsOnlyTheTapsOfAHugeWindowThatLieInTheInput) {
  const Tensor x = Tensor::from<float>({1, 1, 1, 2}, {1, 2});
  const ir::Attributes window{{"kernel_shape", Sizes{INT32_MAX, INT32_MAX}},
                              {"auto_pad", "SAME_UPPER"}};
  EXPECT_TRUE(close(run_operator("MaxPool", {x}, window)[0].tensor(),
                    Tensor::from<float>({1, 1, 1, 2}, {2, 2})));
}

TEST(AveragePool, DoesNotCountWhatCeilModeAddsBeyondThePadding) {
  const Tensor x = Tensor::from<float>({1, 1, 5}, {3, 3, 3, 3, 3});
  const ir::Attributes window{{"kernel_shape", Sizes{3}},
                              {"strides", Sizes{2}},
                              {"pads", Sizes{1, 0}},
                              {"ceil_mode", 1},
                              {"count_include_pad", 1}};
  EXPECT_TRUE(close(run_operator("AveragePool", {x}, window)[0].tensor(),
                    Tensor::from<float>({1, 1, 3}, {2, 3, 3})));
}

TEST(NetworkOperators, RefuseIndicesOutOfRange) {
  const Tensor x = random_tensor({1, 2, 1}, 1);
  EXPECT_THAT(error_of([&] {
                run_operator("MaxUnpool", {x, Tensor::from<int64_t>({1, 2, 1}, {0, 4})},
                             {{"kernel_shape", Sizes{2}}});
              }),
              HasSubstr("the index 4 is out of range"));
  EXPECT_THAT(error_of([&] {
                run_operator("SoftmaxCrossEntropyLoss", {x, Tensor::from<int64_t>({1, 1}, {2})});
              }),
              HasSubstr("the target 2 is out of range for 2 classes"));
}

TEST(Normalizations, RefuseParametersOfTheWrongSize) {
  const Tensor x = random_tensor({1, 3, 3}, 1);
  const Tensor two = random_tensor({2}, 2);
  EXPECT_THAT(error_of([&] { run_operator("BatchNormalization", {x, two, two, two, two}); }),
              HasSubstr("must have 3 elements"));
  EXPECT_THAT(error_of([&] { run_operator("InstanceNormalization", {x, two, two}); }),
              HasSubstr("are 2 and 3"));
  EXPECT_THAT(error_of([&] { run_operator("LayerNormalization", {x, two}); }),
              HasSubstr("cannot be broadcast"));
}

TEST(Normalizations, SurviveALargeMean) {
  const Tensor x = Tensor::from<float>({1, 1, 2}, {1e7F - 1, 1e7F + 1});
  const Tensor one = Tensor::from<float>({1}, {1});
  const Tensor zero(DataType::Float32, {1});
  for (const char* op_type : {"InstanceNormalization", "LayerNormalization"}) {
    EXPECT_TRUE(close(run_operator(op_type, {x, one, zero})[0].tensor(),
                      Tensor::from<float>({1, 1, 2}, {-1, 1})));
  }
}

}  // namespace
}  // namespace ferrule::testing
