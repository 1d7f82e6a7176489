// NonMaxSuppression and NonZero.
#include <cmath>

#include "base/convert.h"
#include "base/tensors.h"
#include "kernel_tests.h"
#include "ops/interpreter.h"

namespace ferrule::testing {
namespace {

/// Whole numbers, which 16 bits hold exactly and which make equal scores and overlaps common.
Tensor whole_numbers(const Shape& shape, uint32_t seed, float low, float high) {
  Tensor x = random_tensor(shape, seed, low, high);
  for (float& value : std::span(x.data<float>(), x.size())) value = std::trunc(value);
  return x;
}

/// Centres in a square of side `field`, and sizes from 2 to 9.
Tensor centred_boxes(int64_t images, int64_t count, float field) {
  Tensor boxes = whole_numbers({images, count, 4}, 1, 0, field);
  const Tensor sizes = whole_numbers(boxes.shape(), 2, 2, 10);
  for (int64_t i = 0; i < boxes.size(); ++i) {
    if (i % 4 >= 2) boxes.data<float>()[i] = sizes.data<float>()[i];
  }
  return boxes;
}

Variable* real(TestGraph& g, double value) { return g.scalar(value, DataType::Float32); }

TEST(GpuSuppression, TakesEachLimitOrNone) {
  for (const int centred : {0, 1}) {
    TestGraph g;
    Variable* boxes = from_gemm(g, g.input({2, 70, 4}));
    Variable* scores = from_gemm(g, g.input({2, 3, 70}));
    const auto suppress = [&](std::vector<Variable*> limits) {
      limits.insert(limits.begin(), {boxes, scores});
      return g("NonMaxSuppression", limits, {{"center_point_box", centred}});
    };
    Variable* all = g.integers({INT64_MAX});
    g.outputs({suppress({all}), suppress({g.integers({5}), real(g, 0.25)}),
               suppress({all, real(g, 0.5), real(g, 3)}), suppress({all, nullptr, real(g, -2)}),
               suppress({all, real(g, 1), g.constant(Tensor::from<float>({0}, {}))})});
    expect_on_gpu("nms", g,
                  {centred == 1 ? centred_boxes(2, 70, 12) : whole_numbers({2, 70, 4}, 1, 0, 12),
                   whole_numbers({2, 3, 70}, 3, -9, 9)});
  }
}

TEST(GpuSuppression, GoesThroughManyCandidatesWithAnyNumbers) {
  constexpr int64_t kCount = 1400;
  TestGraph g;
  const std::vector<Variable*> inputs{g.input({1, kCount, 4}), g.input({1, 2, kCount}),
                                      g.input({1}, DataType::Int64), g.input({}), g.input({})};
  g.outputs({g("NonMaxSuppression", inputs, {{"center_point_box", 1}}),
             g("NonMaxSuppression", {inputs[0], inputs[1], inputs[2], inputs[3]})});
  GraphOnGpu on_gpu(g);
  const auto check = [&](const Tensor& boxes, const Tensor& scores, int64_t most, float overlap,
                         float least) {
    const std::vector<Value> values{boxes, scores, int64_tensor(Integers{most}),
                                    Tensor::from<float>({}, {overlap}),
                                    Tensor::from<float>({}, {least})};
    const std::vector<Value> wanted = ops::interpret(*g.shared(), values);
    const std::vector<Value> found = on_gpu.run(values);
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(identical(found[i].tensor(), wanted[i].tensor())) << i;
    return found[0].tensor().shape()[0];
  };
  const Tensor boxes = centred_boxes(1, kCount, 90);
  const Tensor scores = random_tensor({1, 2, kCount}, 3);
  EXPECT_GT(check(boxes, scores, kCount, 0.3F, -1), 2 * 600);
  EXPECT_EQ(check(boxes, whole_numbers(scores.shape(), 3, 0, 2), 450, 0.25F, -1), 2 * 450);
  EXPECT_GT(
      check(with_non_finite(boxes.shape(), 41), with_non_finite(scores.shape(), 29), 60, 0.1F, 0),
      0);
  EXPECT_EQ(check(boxes, scores, 10, 0.5F, 1), 0);
  EXPECT_EQ(check(boxes, scores, -1, 0.5F, 0), 0);
  EXPECT_THAT(
      error_of([&] {
        on_gpu.run(std::vector<Value>{boxes, scores, int64_tensor(Integers{1}),
                                      Tensor::from<float>({}, {2}), Tensor::from<float>({}, {0})});
      }),
      ::testing::HasSubstr("iou_threshold must be from 0 to 1, not 2"));
}

TEST(GpuNonZero, FindsPositionsInEachType) {
  for (const DataType type : {DataType::Bool, DataType::Float32, DataType::Int64}) {
    for (const Shape& shape : {Shape{9}, Shape{3, 7, 101}}) {
      TestGraph g;
      g.outputs({g("NonZero", {g.input(ir::to_dims(shape), type)})});
      expect_on_gpu("nonzero", g, {converted(whole_numbers(shape, 1, -2, 2), type)});
    }
  }
}

/// Keeps the confident boxes, and suppresses each class apart by moving its boxes aside.
void add_detector_tail(TestGraph& g, int64_t count) {
  Variable* boxes = g.input({count, 4});
  Variable* by_class = g.input({count, 5});
  Variable* scores = g("ReduceMax", {by_class, g.integers({1})}, {{"keepdims", 0}});
  Variable* labels = g.cast(g("ArgMax", {by_class}, {{"axis", 1}}), DataType::Float32);
  Variable* confident = g.transpose(g("NonZero", {g("Greater", {scores, real(g, 50)})}), {1, 0});
  for (Variable** each : {&boxes, &scores, &labels}) *each = g("GatherND", {*each, confident});
  Variable* apart = g("Add", {boxes, g("Mul", {labels, real(g, 100)})});
  Variable* selected = g("NonMaxSuppression", {g("Unsqueeze", {apart, g.integers({0})}),
                                               g("Unsqueeze", {scores, g.integers({0, 1})}),
                                               g.integers({INT64_MAX}), real(g, 0.3)});
  Variable* kept =
      g("Squeeze", {g("Gather", {selected, g.integers({2})}, {{"axis", 1}}), g.integers({1})});
  g.outputs(
      {g("Concat", {g("Gather", {boxes, kept}), g("Gather", {labels, kept})}, {{"axis", 1}})});
}

TEST(GpuSuppression, RunsTheTailOfADetectorWithAndWithoutBoxes) {
  TestGraph g;
  add_detector_tail(g, 90);
  const Tensor boxes = whole_numbers({90, 4}, 1, 0, 20);
  GraphOnGpu on_gpu(g);
  // Views and shapes read no elements.
  using namespace ::testing;
  EXPECT_THAT(on_gpu.steps(std::vector<Value>{boxes, whole_numbers({90, 5}, 2, 0, 99)}),
              Each(AnyOf(Not(StartsWith("cpu")), "cpu Shape", "cpu Squeeze", "cpu Unsqueeze")));
  for (const float best : {99.0F, 40.0F, 52.0F, 70.0F}) {
    const std::vector<Value> inputs{boxes, whole_numbers({90, 5}, 2, 0, best)};
    EXPECT_TRUE(
        identical(on_gpu.run(inputs)[0].tensor(), ops::interpret(*g.shared(), inputs)[0].tensor()));
  }
}

TEST(GpuSuppression, SendsOnlyCountsToTheHost) {
  NEEDS_STANDIN();
  TestGraph g;
  add_detector_tail(g, 90);
  GraphOnGpu on_gpu(g);
  for (const float best : {99.0F, 40.0F}) {
    const std::vector<Value> inputs{to_device(whole_numbers({90, 4}, 1, 0, 20)),
                                    to_device(whole_numbers({90, 5}, 2, 0, best))};
    const int64_t before = standin_count("downloads");
    on_gpu.run(inputs);
    // One from NonZero, and one from the suppression if any box is confident.
    EXPECT_EQ(standin_count("downloads") - before, best > 50 ? 2 : 1);
  }
}

}  // namespace
}  // namespace ferrule::testing
