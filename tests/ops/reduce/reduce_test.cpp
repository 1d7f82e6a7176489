#include <cmath>

#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

TEST(Reduce, KnowsWhatItCanOfItsShapeWithoutItsAxes) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("n"), 1, 5});
  Variable* axes = g.input({1}, DataType::Int64);
  const ir::Dims kept = *g("ReduceSum", {x, axes})->fact.shape;
  EXPECT_TRUE(kept[1].is(1));
  EXPECT_FALSE(kept[2].is_constant());
  EXPECT_EQ(g("ReduceSum", {x, axes}, {{"keepdims", 0}})->fact.shape->size(), 2);
  EXPECT_EQ(to_string(g("ReduceMean", {x, g.integers({-1})})->fact), "float32[n x 1 x 1]");
}

TEST(Reduce, SumsLongRowsWithoutDrift) {
  const Tensor tenths = Tensor::from<float>({1 << 20}, std::vector<float>(1 << 20, 0.1F));
  EXPECT_EQ(*run_operator("ReduceMean", {tenths})[0].tensor().data<float>(), 0.1F);
}

TEST(Reduce, GivesTheLimitOfItsOwnTypeForNoElements) {
  const Tensor none(DataType::Int8, {0});
  EXPECT_EQ(*run_operator("ReduceMax", {none})[0].tensor().data<int8_t>(), -128);
  EXPECT_EQ(*run_operator("ReduceMin", {none})[0].tensor().data<int8_t>(), 127);
}

TEST(Ranking, TakesNanForAnExtreme) {
  const Tensor x = Tensor::from<float>({4}, {1, NAN, 3, NAN});
  EXPECT_EQ(*run_operator("ArgMax", {x})[0].tensor().data<int64_t>(), 1);
  EXPECT_TRUE(identical(run_operator("TopK", {x, int64_tensor(Ints{4})}, {}, 2)[1].tensor(),
                        int64_tensor(Ints{1, 3, 2, 0})));
}

TEST(Reduce, RejectsAxesAndCountsThatDoNotFit) {
  const Tensor x = random_tensor({2, 3}, 1);
  EXPECT_THAT(error_of([&] { run_operator("ReduceSum", {x, int64_tensor(Ints{1, -1})}); }),
              HasSubstr("listed twice"));
  EXPECT_THAT(error_of([&] { run_operator("TopK", {x, int64_tensor(Ints{4})}, {}, 2); }),
              HasSubstr("cannot take 4 elements from an axis of size 3"));
  EXPECT_THAT(error_of([] { run_operator("ArgMin", {random_tensor({0, 2}, 1)}); }),
              HasSubstr("axis 0 is empty"));
}

}  // namespace
}  // namespace ferrule::testing
