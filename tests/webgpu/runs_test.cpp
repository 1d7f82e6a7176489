// Submissions, limits and transfers.
#include "backends/webgpu/stream.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "ferrule/vision.h"
#include "on_gpu.h"
#include "ops/interpreter.h"
#include "support/models.h"
#include "support/test_picture.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

void add_residual_blocks(TestGraph& g) {
  Variable* x = g.input({Dim::symbol("n"), 8, 6, 6});
  for (int i = 0; i < 3; ++i) {
    Variable* y =
        g("Conv", {x, g.weights({8, 8, 3, 3}), g.weights({8})}, {{"pads", Integers(4, 1)}});
    x = g("Relu", {g("Add", {y, x})});
  }
  g.outputs({x, g("Softmax", {x})});
}

TEST(WebGpuRun, IsOneSubmissionThatMakesNothing) {
  TestGraph g;
  add_residual_blocks(g);
  const auto driver = std::make_shared<WatchedDriver>();
  GraphOnGpu on_gpu(g, "fp32", driver);
  // The larger batch comes first, so that the other fits in its buffers.
  for (const int64_t batch : {3, 1}) on_gpu.run(g.random_inputs(batch));
  for (const int64_t batch : {3, 1, 1, 3, 3}) {
    driver->counts = {};
    const std::vector<Value> inputs = g.random_inputs(batch);
    EXPECT_TRUE(
        close(on_gpu.run(inputs)[0].tensor(), ops::interpret(*g.shared(), inputs)[0].tensor()));
    // A transpose for the input and each output, three convolutions with their epilogues, and the
    // softmax.
    EXPECT_EQ(driver->counts,
              (WatchedDriver::Counts{.objects = 0, .submissions = 1, .dispatches = 7, .waits = 1}));
  }
}

TEST(WebGpuRun, StaysRightAsItsBuffersGrow) {
  TestGraph g;
  add_residual_blocks(g);
  GraphOnGpu on_gpu(g);
  for (const int64_t batch : {1, 1, 1, 4, 1, 1, 9, 4, 4, 1}) {
    const std::vector<Value> inputs = g.random_inputs(batch);
    EXPECT_TRUE(
        close(on_gpu.run(inputs)[1].tensor(), ops::interpret(*g.shared(), inputs)[1].tensor()));
  }
}

TEST(WebGpuRun, SharesAGraphWithTheCpu) {
  TestGraph g;
  Variable* x = g.input({4, 8});
  for (int i = 0; i < 2; ++i) x = g("Atan", {g("MatMul", {x, g.weights({8, 8})})});
  g.outputs({x});
  GraphOnGpu on_gpu(g);
  EXPECT_THAT(on_gpu.steps(g.random_inputs()),
              ElementsAre(HasSubstr("gem"), "cpu Atan", HasSubstr("gem"), "cpu Atan"));
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const std::vector<Value> inputs{random_tensor({4, 8}, seed)};
    EXPECT_TRUE(
        close(on_gpu.run(inputs)[0].tensor(), ops::interpret(*g.shared(), inputs)[0].tensor()));
  }
}

TEST(WebGpuLimits, LongSumsOfTensorsAreCutToFitTheBindings) {
  TestGraph g;
  Variable* sum = g.input({5, 4});
  for (int i = 0; i < 20; ++i) sum = g("Add", {sum, g.input({5, 4})});
  g.outputs({sum});
  const std::vector<Value> inputs = g.random_inputs();
  EXPECT_TRUE(
      close(GraphOnGpu(g, "fp32", std::make_shared<WatchedDriver>()).run(inputs)[0].tensor(),
            ops::interpret(*g.shared(), inputs)[0].tensor()));
}

TEST(WebGpuLimits, MoreWorkgroupsThanOneAxisAllowsGoOnTwo) {
  constexpr int64_t kCount = 65536 * 128 + 77;
  TestGraph g;
  g.outputs({g("Neg", {g.input({kCount})})});
  const std::vector<Value> inputs = g.random_inputs();
  EXPECT_TRUE(
      identical(GraphOnGpu(g).run(inputs)[0].tensor(), run_operator("Neg", inputs)[0].tensor()));
}

TEST(WebGpuLimits, WhatCannotBeSplitIsNamed) {
  const auto error_for = [](int64_t count) {
    TestGraph g;
    Variable* y = g("Add", {g.input({count}), g.input({count})});
    y->producer()->name = "sum";
    g.outputs({y});
    GraphOnGpu on_gpu(g, "fp32", std::make_shared<WatchedDriver>(webgpu::Limits{1024, 8}));
    return error_of([&] { on_gpu.run(g.random_inputs()); });
  };
  EXPECT_THAT(error_for(700),
              HasSubstr("node \"sum\" (Add): its tensors need 9 buffers of up to 1024"));
  EXPECT_THAT(error_for(3000), HasSubstr("a tensor of 12000 bytes is beyond the limits"));
}

TEST(WebGpuStream, CopiesBytesAcrossChunksAtAnyOffsetInOrder) {
  const auto device =
      std::make_shared<webgpu::Device>(std::make_shared<WatchedDriver>(webgpu::Limits{256, 8}));
  webgpu::Stream stream(*device);
  for (const size_t part : {132, 201}) {
    const Tensor parts =
        converted(random_tensor({3, static_cast<int64_t>(part)}, 1, 0, 255), DataType::UInt8);
    const std::shared_ptr<gpu::Buffer> one = device->allocate(part);
    const std::shared_ptr<gpu::Buffer> all = device->allocate(3 * part);
    // The second upload to `one` must not overtake the copy from it.
    for (size_t i = 0; i < 2; ++i) {
      stream.upload({one.get()}, parts.data<uint8_t>() + i * part, part);
      stream.copy({all.get(), i * part}, {one.get()}, part);
    }
    stream.upload({all.get(), 2 * part}, parts.data<uint8_t>() + 2 * part, part);
    Tensor found(DataType::UInt8, parts.shape());
    stream.download(found.raw_data(), {all.get()}, 3 * part);
    stream.wait();
    EXPECT_TRUE(identical(found, parts));
  }
}

TEST(WebGpuPictures, ArePreprocessedAsOnTheCpuAndStayOnTheDevice) {
  using Format = Picture::Format;
  int turn = 0;
  for (const auto& [type, shape] : {std::pair{DataType::Float32, Shape{1, 3, 20, 33}},
                                    {DataType::Float32, {1, 1, 20, 33}},
                                    {DataType::Float16, {1, 20, 33, 3}},
                                    {DataType::UInt8, {1, 21, 33, 3}}}) {
    const TestModel model = identity_model(type, shape);
    std::vector<std::string> notices;
    const Engine gpu = build(model.bytes(), {.device = "webgpu", .callbacks = keeping(notices)});
    const Engine cpu = build(model.bytes());
    for (const char* fit : {"stretch", "letterbox", "letterbox-top-left", "crop"}) {
      const Preprocessing options{
          .fit = fit, .order = "bgr", .scale = 2, .mean = {1, 2, 3}, .deviation = {2, 4, 8}};
      Preprocessor on_gpu(gpu, options);
      for (const Format format : {Format::RGB, Format::BGR, Format::NV12, Format::I420}) {
        Picture picture = random_picture(format, 15 + turn % 50, 31, turn % 3 == 0);
        picture.orientation = 1 + turn++ / 5 % 8;
        picture.rounds_down = turn % 7 < 3;
        const Tensor input = on_gpu.run(picture);
        ASSERT_TRUE(input.is_on_device());
        const Values outputs = gpu.run({{gpu.inputs()[0].name, input}});
        EXPECT_TRUE(
            identical(outputs.begin()->second.tensor(), Preprocessor(cpu, options).run(picture)))
            << turn;
      }
    }
  }
}

TEST(WebGpuEngine, RefusesMemoryThatIsNotItsOwn) {
  std::vector<std::string> notices;
  const Engine engine = build(identity_model(DataType::Float32, {4}).bytes(),
                              {.device = "webgpu", .callbacks = keeping(notices)});
  std::array<float, 4> numbers{};
  Context context(engine);
  EXPECT_THAT(error_of([&] {
                context.set_input(engine.inputs()[0].name,
                                  Tensor::device_view(DataType::Float32, {4}, numbers.data()));
              }),
              HasSubstr("is not in the memory of this engine's WebGPU device"));
  EXPECT_THAT(error_of([&] { context.enqueue(nullptr); }), HasSubstr("Use run"));
}

}  // namespace
}  // namespace ferrule::testing
