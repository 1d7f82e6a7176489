// Plans that are shared between the host and the device.
#include "on_gpu.h"
#include "ops/interpreter.h"

namespace ferrule::testing {
namespace {

Variable* square_layer(TestGraph& g, Variable* x) { return g("MatMul", {x, g.weights({8, 8})}); }

/// In fp32 and in fp16, and often enough to replay. Returns the steps.
Names expect_shared(const TestGraph& g, const std::vector<std::vector<Value>>& runs) {
  Names steps;
  for (const auto& [precision, tolerance] : {std::pair("fp16", 1e-2), {"fp32", 1e-5}}) {
    GraphOnGpu on_gpu(g, precision);
    for (size_t round = 0; round < 3 * runs.size(); ++round) {
      const std::vector<Value>& inputs = runs[round % runs.size()];
      const std::vector<Value> expected = ops::interpret(*g.shared(), inputs);
      const std::vector<Value> outputs = on_gpu.run(inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_TRUE(close(outputs[i].tensor(), expected[i].tensor(), tolerance))
            << precision << ", round " << round << ", output " << i;
      }
    }
    steps = on_gpu.steps(runs.back());
  }
  return steps;
}

/// Two layers on the device, with a few steps on the CPU between them.
void build_detour(TestGraph& g) {
  Variable* x = square_layer(g, g.input({Dim::symbol("n"), 8}));
  Variable* summed = g("CumSum", {x, g.scalar(1, DataType::Int64)});
  Variable* y = g("Add", {g("Tanh", {summed}), g("Atan", {x})});
  g.outputs({g("Sub", {square_layer(g, y), x})});
}

TEST(Session, RunsWhatHasNoKernelOnTheCpuAndKeepsLightWorkThere) {
  TestGraph g;
  build_detour(g);
  EXPECT_EQ(
      expect_shared(
          g, {g.random_inputs(2), g.random_inputs(300), g.random_inputs(0), g.random_inputs(5)}),
      (Names{"cublas", "cpu CumSum", "cpu Atan", "cpu Elementwise", "cublas", "elementwise"}));
}

TEST(Session, CopiesEachValueOnceAndThenOnlyReplays) {
  NEEDS_STANDIN();
  TestGraph g;
  build_detour(g);
  GraphOnGpu on_gpu(g, "fp16");
  const std::vector<Value> inputs = g.random_inputs();
  for (int round = 0; round < 2; ++round) on_gpu.run(inputs);
  const auto counts = [] {
    std::vector<int64_t> all;
    for (const char* what : {"uploads", "downloads", "replays", "graphs", "allocations"}) {
      all.push_back(standin_count(what));
    }
    return all;
  };
  std::vector<int64_t> expected = counts();
  for (size_t i = 0; i < 3; ++i) expected[i] += 2;
  on_gpu.run(inputs);
  EXPECT_EQ(counts(), expected);
}

TEST(Session, RunsStepsOnTheDeviceAfterSizesThatDependOnData) {
  TestGraph g;
  Variable* x = square_layer(g, g.input({40, 8}));
  Variable* rows = g("Compress", {x, g.input({40}, DataType::Bool)}, {{"axis", 0}});
  Variable* y = g("Softmax", {g.reshape(square_layer(g, rows), {-1, 2, 4})});
  Variable* shaped = g("Reshape", {x, g.input({2}, DataType::Int64)});
  g.outputs({y, g("Tanh", {shaped}), g("Atan", {y}), shaped});
  std::vector<std::vector<Value>> runs;
  for (const int64_t count : {1, 0, 33, 20}) {
    Tensor keeps(DataType::Bool, {40});
    std::fill_n(keeps.data<bool>(), count, true);
    runs.push_back(
        {random_tensor({40, 8}, count), keeps, Tensor::from<int64_t>({2}, {count % 2 + 1, -1})});
  }
  using namespace ::testing;
  EXPECT_THAT(expect_shared(g, runs),
              AllOf(Contains("cublas").Times(2), Contains("softmax"), Contains("elementwise")));
}

TEST(Session, RearrangesWeightsOnceForStepsAfterSizesThatDependOnData) {
  TestGraph g;
  Variable* x = g("Compress", {g.input({3, 4, 6, 5}), g.input({3}, DataType::Bool)}, {{"axis", 0}});
  Variable* y =
      g("Conv", {g("Conv", {x, g.weights({6, 4, 3, 2})}), g.weights({6, 1, 2, 2})}, {{"group", 6}});
  g.outputs({g("MatMul", {y, g.weights({3, 7})})});
  Tensor keeps(DataType::Bool, {3});
  std::fill_n(keeps.data<bool>(), 2, true);
  using namespace ::testing;
  EXPECT_THAT(expect_shared(g, {{random_tensor({3, 4, 6, 5}, 1), keeps}}),
              IsSupersetOf({"cudnn", "depthwise", "cublas"}));
}

TEST(Session, GivesOutputsThatAreInputsConstantsViewsOrRepeats) {
  TestGraph g;
  Variable* x = g.input({3, 8});
  Variable* y = square_layer(g, x);
  Variable* on_cpu = g("Atan", {y});
  g.outputs({x, g.weights({2}), y, g.reshape(y, {4, 6}), y, g.reshape(x, {24}), on_cpu, on_cpu});
  const std::vector<Value> inputs = g.random_inputs();
  expect_shared(g, {inputs});

  const std::vector<Value> expected = ops::interpret(g.graph(), inputs);
  const std::vector<Value> outputs =
      GraphOnGpu(g, "fp16").run(std::vector<Value>{to_device(inputs[0].tensor())});
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(close(to_host(outputs[i].tensor()), expected[i].tensor(), 5e-3)) << i;
  }
}

TEST(Session, FetchesAnInputOnTheDeviceForAStepOnTheCpu) {
  TestGraph g;
  g.outputs({g("Atan", {g.reshape(g.input({3, 8}), {24})})});
  const std::vector<Value> inputs = g.random_inputs();
  const Value y = GraphOnGpu(g).run(std::vector<Value>{to_device(inputs[0].tensor())})[0];
  EXPECT_TRUE(close(to_host(y.tensor()), ops::interpret(g.graph(), inputs)[0].tensor()));
}

TEST(Session, GivesUpOnGraphsWithOneNoticeWhenCapturesKeepFailing) {
  NEEDS_STANDIN();
  TestGraph g;
  build_detour(g);
  const std::vector<Value> inputs = g.random_inputs();
  const Tensor expected = ops::interpret(g.graph(), inputs)[0].tensor();
  const auto notices_of = [&](GraphOnGpu& on_gpu, int runs) {
    ::testing::internal::CaptureStderr();
    for (int i = 0; i < runs; ++i) EXPECT_TRUE(close(on_gpu.run(inputs)[0].tensor(), expected));
    return ::testing::internal::GetCapturedStderr();
  };
  GraphOnGpu unlucky(g);
  GraphOnGpu recovering(g);
  const int64_t replays = standin_count("replays");
  {
    const Setting setting("FERRULE_STANDIN_FAULT", "broken_captures");
    const std::string notices = notices_of(unlucky, 5);
    EXPECT_THAT(notices, ::testing::HasSubstr("a CUDA graph could not be captured"));
    EXPECT_EQ(std::ranges::count(notices, '\n'), 1);
    const int64_t captures = standin_count("captures");
    EXPECT_EQ(notices_of(unlucky, 3), "");
    EXPECT_EQ(standin_count("captures"), captures);
    EXPECT_EQ(notices_of(recovering, 2), "");
  }
  EXPECT_EQ(standin_count("replays"), replays);
  EXPECT_EQ(notices_of(recovering, 1), "");
  EXPECT_EQ(standin_count("replays"), replays + 2);
}

TEST(Session, KeepsMasksAndNumbersThatLieBesideGemmsInFloat32) {
  TestGraph g;
  Variable* x = g("Abs", {g.input({3, 16})});
  const auto parts = g.multi("Split", {x}, 2, {{"axis", 1}, {"num_outputs", 2}});
  Variable* mask = g("Neg", {g.input({3, 8})});
  g.outputs({g("Relu", {g("Sub", {g("Add", {square_layer(g, parts[0]), mask}), mask})}),
             g("Add", {square_layer(g, parts[0]), g("Neg", {mask})}),
             g("Cast", {parts[1]}, {{"to", static_cast<int64_t>(DataType::Int64)}})});
  Tensor numbers = random_tensor({3, 16}, 1);
  numbers.data<float>()[8] = 4099;
  Tensor large = random_tensor({3, 8}, 2);
  large.data<float>()[0] = 1e9;
  expect_shared(g, {{numbers, large}});
}

TEST(Session, KeepsInFloat32WhatNoGemmReads) {
  TestGraph g;
  Variable* y = square_layer(g, g.input({3, 8}));
  // Far beyond float16, as the squares of a norm or a box's area can be.
  Variable* large = g("Mul", {g("Abs", {y}), g.scalar(1e9, DataType::Float32)});
  g.outputs({g("Sqrt", {g("ReduceSum", {g.transpose(large, {1, 0}), g.integers({0})})})});
  expect_on_gpu("reduce", g);
}

}  // namespace
}  // namespace ferrule::testing
