#include <cmath>

#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

TEST(Resize, KeepsSizesSymbolic) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("n"), 3, Dim::symbol("h"), Dim::symbol("w") * 4});
  Variable* scales = g.constant(Tensor::from<float>({4}, {1, 1, 3, 0.5}));
  EXPECT_EQ(to_string(*g("Resize", {x, nullptr, scales})->fact.shape), "n x 3 x 3*h x 2*w");
  Variable* sizes = g("Shape", {g.input({Dim::symbol("a"), 9})});
  const ir::Attributes axes{{"axes", std::vector<int64_t>{-1, 2}}};
  EXPECT_EQ(to_string(*g("Resize", {x, nullptr, nullptr, sizes}, axes)->fact.shape),
            "n x 3 x 9 x a");
}

TEST(Resize, TakesTheExactNearestElementForGivenSizes) {
  const ir::Attributes floor{{"coordinate_transformation_mode", "asymmetric"},
                             {"nearest_mode", "floor"}};
  for (int64_t from = 2; from < 30; from += 4) {
    std::vector<int64_t> counting(from);
    for (int64_t i = 0; i < from; ++i) counting[i] = i;
    for (int64_t to = 2; to < 60; to += 4) {
      const Tensor y =
          run_operator("Resize", {int64_tensor(counting), {}, {}, int64_tensor(Ints{to})}, floor)[0]
              .tensor();
      for (int64_t i = 0; i < to; ++i) ASSERT_EQ(y.data<int64_t>()[i], i * from / to);
    }
  }
}

TEST(Resize, MovesStrings) {
  const Tensor x = Tensor::from<std::string>({2}, {"a", "b"});
  EXPECT_TRUE(identical(run_operator("Resize", {x, {}, Tensor::from<float>({1}, {2})})[0].tensor(),
                        Tensor::from<std::string>({4}, {"a", "a", "b", "b"})));
}

TEST(Resize, RefusesImpossibleSizes) {
  const auto error = [](const std::vector<Value>& inputs) {
    return error_of([&] { run_operator("Resize", inputs); });
  };
  const Tensor x = random_tensor({4}, 1);
  const Tensor three = int64_tensor(Ints{3});
  for (const float scale : {0.0F, -1.0F, NAN, INFINITY}) {
    EXPECT_THAT(error({x, {}, Tensor::from<float>({1}, {scale})}), HasSubstr("positive number"));
  }
  EXPECT_THAT(error({x}), HasSubstr("either scales or sizes"));
  EXPECT_THAT(error({x, {}, x}), HasSubstr("4 scales for 1 axes"));
  EXPECT_THAT(error({random_tensor({0}, 1), {}, {}, three}), HasSubstr("axis 0 is empty"));
}

TEST(GridSample, StaysInBoundsForPositionsThatAreNotFinite) {
  const Tensor x = Tensor::from<float>({1, 1, 2}, {1, 2});
  const Tensor grid = Tensor::from<float>({1, 3, 1}, {-INFINITY, 1e30F, NAN});
  EXPECT_TRUE(close(run_operator("GridSample", {x, grid}, {{"padding_mode", "border"}})[0].tensor(),
                    Tensor::from<float>({1, 1, 3}, {1, 2, NAN})));
}

TEST(RoiAlign, RefusesBadRegions) {
  const auto error = [](float right, int64_t image) {
    return error_of([&] {
      run_operator("RoiAlign",
                   {random_tensor({1, 1, 4, 4}, 1), Tensor::from<float>({1, 4}, {0, 0, right, 2}),
                    int64_tensor(Ints{image})});
    });
  };
  EXPECT_THAT(error(2, 1), HasSubstr("the batch index 1 is out of range"));
  EXPECT_THAT(error(1e30F, 0), HasSubstr("cannot be pooled"));
  EXPECT_THAT(error(NAN, 0), HasSubstr("cannot be pooled"));
}

TEST(NonMaxSuppression, SkipsScoresThatAreNaN) {
  const Tensor boxes = Tensor::from<float>({1, 2, 4}, {0, 0, 1, 1, 0, 0, 1, 1});
  const Tensor scores = Tensor::from<float>({1, 1, 2}, {NAN, 0.5});
  EXPECT_TRUE(identical(
      run_operator("NonMaxSuppression", {boxes, scores, scalar_tensor<int64_t>(5)})[0].tensor(),
      Tensor::from<int64_t>({1, 3}, {0, 0, 1})));
}

}  // namespace
}  // namespace ferrule::testing
