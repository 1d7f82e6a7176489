// TopK, and the division of integers with which its indices are taken apart.
#include <cmath>

#include "base/convert.h"
#include "base/tensors.h"
#include "kernel_tests.h"

namespace ferrule::testing {
namespace {

TEST(GpuTopK, SortsWithTiesAndNanAlongEachAxis) {
  for (const auto& [shape, axis] :
       {std::pair<Shape, int64_t>{{2, 9, 3}, 1}, {{2, 64}, -1}, {{600, 2}, 0}}) {
    TestGraph g;
    Variable* x = g.input(ir::to_dims(shape));
    std::vector<Variable*> outputs;
    const int64_t size = shape[normalize_axis(axis, shape.size())];
    for (const int64_t k : {int64_t{1}, size / 2, size}) {
      const ir::Attributes attributes{
          {"axis", axis}, {"largest", k == size / 2 ? 0 : 1}, {"sorted", k == 1 ? 0 : 1}};
      for (Variable* output : g.multi("TopK", {x, g.integers({k})}, 2, attributes))
        outputs.push_back(output);
    }
    g.outputs(outputs);
    expect_on_gpu("topk", g, {with_ties(shape, 5, 31)});
  }
}

TEST(GpuTopK, ShortlistsThePartsOfLongRows) {
  // The last part is shorter than k in the first case, and the second takes two rounds.
  for (const auto& [shape, k] :
       {std::pair<Shape, int64_t>{{2, 8200, 2}, 300}, {{1, 70000, 1}, 1000}}) {
    for (const Tensor& x : {random_tensor(shape, 1), with_ties(shape, 3, 1009)}) {
      TestGraph g;
      g.outputs(g.multi("TopK", {g.input(ir::to_dims(shape)), g.integers({k})}, 2, {{"axis", 1}}));
      const std::vector<Value> wanted =
          run_operator("TopK", {x, int64_tensor(Integers{k})}, {{"axis", 1}}, 2);
      const std::vector<Value> found = GraphOnGpu(g).run(std::vector<Value>{x});
      EXPECT_TRUE(close(found[0].tensor(), wanted[0].tensor(), 0));
      EXPECT_TRUE(identical(found[1].tensor(), wanted[1].tensor()));
    }
  }
}

TEST(GpuTopK, TakesKFromATensorAndEachType) {
  for (const DataType type : {DataType::Float16, DataType::Int32, DataType::UInt8}) {
    TestGraph g;
    g.outputs(g.multi("TopK", {g.input({3, 40}, type), g.input({1}, DataType::Int64)}, 2));
    const Tensor x = converted(converted(with_ties({3, 40}, 9), DataType::Int32), type);
    for (const int64_t k : {7, 40}) expect_on_gpu("topk", g, {x, int64_tensor(Integers{k})});
    GraphOnGpu on_gpu(g);
    EXPECT_EQ(on_gpu.run(std::vector<Value>{x, int64_tensor(Integers{0})})[1].tensor().shape(),
              (Shape{3, 0}));
    EXPECT_THAT(error_of([&] { on_gpu.run(std::vector<Value>{x, int64_tensor(Integers{41})}); }),
                ::testing::HasSubstr("cannot take 41 elements"));
  }
}

TEST(GpuTopK, LeavesTheTailOfADetectorOnTheDevice) {
  TestGraph g;
  Variable* scores = from_gemm(g, g.input({2, 30 * 7}));
  Variable* boxes = g.input({2, 30, 4});
  Variable* best = g.multi("TopK", {scores, g.integers({10})}, 2)[1];
  Variable* classes = g.scalar(7, DataType::Int64);
  Variable* rows = g("Unsqueeze", {g("Div", {best, classes}), g.integers({2})});
  g.outputs(
      {g("Mod", {best, classes}),
       g("GatherElements", {boxes, g("Tile", {rows, g.integers({1, 1, 4})})}, {{"axis", 1}})});
  expect_on_gpu("topk", g, {with_ties({2, 210}, 100), random_tensor({2, 30, 4}, 2)});
}

TEST(GpuDivide, RoundsNegativeIntegersAsTheOperatorsDo) {
  const Tensor x = Tensor::from<int64_t>({6}, {-8, -7, -1, 0, 13, INT64_MIN});
  for (const DataType type : {DataType::Int64, DataType::Int32}) {
    TestGraph g;
    const std::vector<Variable*> operands{g.input({6}, type), g.scalar(7, type)};
    g.outputs({g("Div", operands), g("Mod", operands), g("Mod", operands, {{"fmod", 1}})});
    expect_on_gpu("divide", g, {converted(x, type)});
  }
  TestGraph g;
  g.outputs({g("Div", {g.input({6}, DataType::Int64), g.scalar(0, DataType::Int64)})});
  EXPECT_THAT(error_of([&] { GraphOnGpu(g).run(std::vector<Value>{x}); }),
              ::testing::HasSubstr("divided by zero"));
}

}  // namespace
}  // namespace ferrule::testing
