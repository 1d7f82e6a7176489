#include <algorithm>

#include "backends/gpu/shapes.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "gpu_kernels/inputs.h"

namespace ferrule::testing {
namespace {

TEST(GpuCopy, TransposesByEveryPermutation) {
  Integers axes{0, 1, 2, 3};
  while (std::next_permutation(axes.begin(), axes.end())) {
    TestGraph g;
    g.outputs({g.transpose(g.input({3, 4, 5, 8}), axes)});
    expect_on_gpu("copy", g);
  }
}

TEST(GpuCopy, TransposesWholeAndPartialTilesOfEachType) {
  for (const Integers& axes : {Integers{0, 1, 3, 2}, Integers{3, 0, 2, 1}, Integers{2, 3, 1, 0}}) {
    TestGraph g;
    Variable* x = g.input({2, 9, 3, 70});
    Variable* y = g.input({2, 1, 130, 65});
    g.outputs({g.transpose(x, axes), g.transpose(from_gemm(g, y), axes)});
    expect_on_gpu("copy", g);
  }
}

TEST(GpuCopy, SlicesExpandsAndTilesEachType) {
  for (const DataType type :
       {DataType::Float32, DataType::Float16, DataType::Int64, DataType::Bool}) {
    TestGraph g;
    Variable* x = g.input({5, 1, 16}, type);
    const auto slice = [&](int64_t start, int64_t end, int64_t step) {
      return g("Slice", {x, g.integers({3, start}), g.integers({0, end}), g.integers({0, 2}),
                         g.integers({-2, step})});
    };
    g.outputs({slice(4, 12, 1), slice(1, 9, 1), slice(15, 2, -3),
               g("Expand", {x, g.integers({2, 5, 3, 1})}), g("Tile", {x, g.integers({2, 3, 2})})});
    const Tensor numbers = converted(random_tensor({5, 1, 16}, 1, -3, 3), DataType::Int64);
    expect_on_gpu("copy", g, {converted(numbers, type)});
  }
}

TEST(GpuCopy, JoinsAndSplitsAlongEachAxis) {
  for (int64_t axis = 0; axis < 3; ++axis) {
    TestGraph g;
    std::vector<Variable*> parts;
    for (const int64_t size : {4, 0, 3, 8}) {
      ir::Dims shape{2, 3, 4};
      shape[axis] = size;
      parts.push_back(g.input(shape));
    }
    Variable* whole = g("Tanh", {g("Concat", parts, {{"axis", axis}})});
    g.outputs(g.multi("Split", {whole, g.integers({8, 1, 6})}, 3, {{"axis", axis}}));
    expect_on_gpu("copy", g);
  }
}

TEST(GpuCopy, JoinsManyPartsOfMixedTypes) {
  for (const int64_t unit : {1, 4, 8}) {
    TestGraph g;
    std::vector<Variable*> parts;
    Integers widths;
    for (int64_t i = 0; i < 35; ++i) {
      Variable* part = g.input({2, widths.emplace_back(unit * (1 + i % 3))});
      parts.push_back(i % 16 == 1 ? from_gemm(g, part) : part);
    }
    Variable* whole = g("Tanh", {g("Concat", parts, {{"axis", 1}})});
    g.outputs(g.multi("Split", {whole, g.integers(widths)}, widths.size(), {{"axis", 1}}));
    expect_on_gpu("copy", g);
  }
}

TEST(GpuCopy, PadsAndCrops) {
  for (const Integers& pads : {Integers{1, 4, 2, 8}, Integers{0, 1, 1, 3}, Integers{-1, -4, 3, 4},
                               Integers{2, -3, -2, -1}}) {
    TestGraph g;
    g.outputs({g("Pad", {g.input({5, 12}), g.integers(pads), g.scalar(0.75, DataType::Float32)})});
    expect_on_gpu("copy", g);
  }
}

TEST(GpuGather, TakesEachAxisAndTuples) {
  const Tensor indices = Tensor::from<int64_t>({3, 2}, {2, -1, 0, 1, -3, 2});
  for (const DataType type : {DataType::Int64, DataType::Int32}) {
    TestGraph g;
    Variable* x = g.input({3, 5, 8});
    Variable* at = g.input({3, 2}, type);
    std::vector<Variable*> outputs;
    for (int64_t axis = 0; axis < 3; ++axis)
      outputs.push_back(g("Gather", {x, at}, {{"axis", axis}}));
    outputs.push_back(g("GatherND", {x, g.cast(at, DataType::Int64)}));
    outputs.push_back(g("Gather", {g.integers({7, int64_t{1} << 50, 9}), at}));
    g.outputs(outputs);
    expect_on_gpu("gather", g, {random_tensor({3, 5, 8}, 1), converted(indices, type)});
  }
}

TEST(GpuGather, TakesElementsAlongEachAxis) {
  TestGraph g;
  Variable* x = g.input({3, 5, 8});
  Variable* at = g.input({2, 4, 7}, DataType::Int64);
  std::vector<Variable*> outputs;
  for (int64_t axis = 0; axis < 3; ++axis)
    outputs.push_back(g("GatherElements", {x, at}, {{"axis", axis}}));
  g.outputs(outputs);
  std::vector<Value> inputs{random_tensor({3, 5, 8}, 1),
                            converted(random_tensor({2, 4, 7}, 2, -3.9F, 3), DataType::Int64)};
  expect_on_gpu("gather", g, inputs);
  inputs[1].tensor().data<int64_t>()[9] = 4;
  EXPECT_THAT(error_of([&] { GraphOnGpu(g).run(inputs); }),
              ::testing::HasSubstr("index 4 is out of range for an axis of size 3"));
}

TEST(GpuGather, RefusesAnIndexOutOfRangeAndRunsAgain) {
  TestGraph g;
  Variable* y = g("Gather", {g.weights({5, 4}), g.input({2}, DataType::Int64)});
  y->producer()->name = "lookup";
  g.outputs({g("Tanh", {y})});
  GraphOnGpu on_gpu(g);
  const auto run = [&](int64_t index) {
    return on_gpu.run(std::vector<Value>{Tensor::from<int64_t>({2}, {1, index})})[0].tensor();
  };
  const Tensor first = run(4);
  for (const int64_t index : {5, -6, 1 << 30}) {
    EXPECT_EQ(
        error_of([&] { run(index); }),
        fmt::format("node \"lookup\" (Gather): index {} is out of range for an axis of size 5",
                    index));
    EXPECT_TRUE(close(run(-1), first, 0));
  }
}

TEST(GpuResize, HasEachFilter) {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const Integers& sizes :
         {Integers{2, 3, 9, 12}, Integers{2, 3, 4, 8}, Integers{3, 5, 3, 5}}) {
      TestGraph g;
      g.outputs({g("Resize", {g.input({2, 3, 6, 8}), nullptr, nullptr, g.integers(sizes)},
                   {{"mode", std::string(mode)}})});
      expect_on_gpu("resize", g);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
