// The public API, with the device "cuda".
#include <atomic>
#include <thread>

#include "on_gpu.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

using Kind = Error::Kind;

BuildOptions on_gpu(std::string precision = "fp32") {
  return {.precision = std::move(precision), .device = "cuda"};
}

Values all_on_host(Values values) {
  for (auto& [name, value] : values) value = to_host(value.tensor());
  return values;
}

TEST(GpuEngine, RunsWholeModelsOnChangingShapes) {
  const TestModel net = conv_net();
  const TestModel encoder = transformer();
  const Engine net_engine = build(net.bytes(), on_gpu());
  BuildOptions options = on_gpu();
  options.opt_shapes = {{"x0", {1, 7}}, {"x1", {1, 7}}};
  const Engine encoder_engine = build(encoder.bytes(), options);
  EXPECT_THAT(net_engine.report().target, ::testing::StartsWith("cuda "));
  for (const int64_t batch : {1, 1, 3, 1, 3, 0, 1}) {
    EXPECT_TRUE(net.runs_on(net_engine, conv_net_inputs(batch, 8 + batch)));
    if (batch > 0) {
      EXPECT_TRUE(encoder.runs_on(encoder_engine, transformer_inputs(batch, 4 + batch)));
    }
  }
}

BuildOptions for_small_pictures(std::string precision = "fp32") {
  BuildOptions options = on_gpu(std::move(precision));
  options.opt_shapes = {{"x0", {1, 3, 16, 16}}};
  return options;
}

TEST(GpuEngine, OpensOnTheGpuAndOnTheCpu) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes(), for_small_pictures("fp16"));
  const std::vector<std::byte> file = engine.to_bytes();
  const Values inputs = conv_net_inputs();
  const Tensor first = engine.run(inputs).begin()->second.tensor();
  std::vector<std::string> notices;
  const Engine loaded = load(file, {.callbacks = keeping(notices)});
  EXPECT_THAT(notices, ::testing::IsEmpty());
  EXPECT_EQ(loaded.report().precision, "fp16");
  EXPECT_TRUE(close(loaded.run(inputs).begin()->second.tensor(), first, 0));

  const LoadOptions on_cpu{.device = "cpu", .callbacks = keeping(notices)};
  EXPECT_EQ(load(file, on_cpu).report().precision, "fp16");
  EXPECT_TRUE(model.runs_on(
      load(build(model.bytes(), for_small_pictures("tf32")).to_bytes(), on_cpu), inputs));
  EXPECT_THAT(notices, ::testing::Contains(::testing::HasSubstr("runs in fp32 on the CPU")));
  EXPECT_TRUE(
      model.runs_on(load(build(model.bytes(), {.opt_shapes = {{"x0", {1, 3, 8, 8}}}}).to_bytes(),
                         {.device = "cuda", .callbacks = keeping(notices)}),
                    inputs));
}

TEST(GpuEngine, IsBuiltAgainForAnotherGpu) {
  NEEDS_STANDIN();
  const TestModel model = conv_net();
  std::vector<std::string> notices;
  const Engine engine = load(build(model.bytes(), for_small_pictures()).to_bytes(),
                             {.device = "cuda:1", .callbacks = keeping(notices)});
  EXPECT_THAT(notices, ::testing::ElementsAre(::testing::HasSubstr("second stand-in")));
  Values inputs = conv_net_inputs();
  EXPECT_TRUE(model.runs_on(engine, inputs));
  const Tensor x = inputs["x0"].tensor();
  EXPECT_TRUE(model.gives(inputs, all_on_host(engine.run({{"x0", to_device(x, 1)}}))));
  EXPECT_THAT([&] { engine.run({{"x0", to_device(x, 0)}}); },
              fails_with(Kind::InvalidArgument, "\"x0\" is on another GPU"));
}

TEST(GpuEngine, KeepsTheFastestAlgorithmsForTheUsualShapesOnly) {
  NEEDS_STANDIN();
  const TestModel model = conv_net();
  const auto algorithms_used = [&](const Engine& engine, int64_t batch) {
    const int64_t fastest = standin_count("fastest algorithms");
    const int64_t others = standin_count("other algorithms");
    EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(batch)));
    return std::pair(standin_count("fastest algorithms") - fastest,
                     standin_count("other algorithms") - others);
  };
  const Engine engine = load(build(model.bytes(), for_small_pictures()).to_bytes());
  using Counts = std::pair<int64_t, int64_t>;
  EXPECT_EQ(algorithms_used(engine, 1), Counts(4, 0));
  EXPECT_EQ(algorithms_used(engine, 2), Counts(0, 4));

  // The fastest one needs a workspace of 1024 bytes, which is more than a quarter of this.
  TestGraph g;
  g.outputs({g("MatMul", {g.input({2, 8}), g.weights({8, 8})})});
  BuildOptions options = on_gpu();
  options.workspace = 4000;
  const int64_t before = standin_count("fastest algorithms");
  build(TestModel(g.shared()).bytes(), options).run({{"x0", random_tensor({2, 8}, 1)}});
  EXPECT_EQ(standin_count("fastest algorithms"), before);
}

TEST(GpuEngine, EnqueuesWithEachTensorInEitherMemory) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes(), for_small_pictures());
  const std::string& name = model.output_name();
  Context context(engine);
  // Several runs are under way at once, and each input is spoilt as soon as it may be.
  std::vector<Values> given;
  std::vector<Tensor> kept;
  std::vector<Tensor> buffers;
  for (int round = 0; round < 8; ++round) {
    const Tensor x =
        given.emplace_back(Values{{"x0", random_tensor({1, 3, 16, 16}, round)}})["x0"].tensor();
    const Tensor y(DataType::Float32, {1, 10});
    kept.push_back(round / 2 % 2 == 0 ? x.clone() : to_device(x));
    buffers.push_back(round < 4 ? y : to_device(y));
  }
  for (size_t round = 0; round < kept.size(); ++round) {
    context.set_input("x0", kept[round]);
    context.set_output(name, buffers[round]);
    context.enqueue(nullptr);
    if (!kept[round].is_on_device()) std::fill_n(kept[round].data<float>(), kept[round].size(), 0);
  }
  context.wait();
  for (size_t round = 0; round < kept.size(); ++round) {
    const Tensor& y = buffers[round];
    EXPECT_TRUE(model.gives(given[round], {{name, y.is_on_device() ? to_host(y) : y}})) << round;
  }
}

TEST(GpuEngine, DoesNotWaitWhenItEnqueues) {
  NEEDS_STANDIN();
  const TestModel model = conv_net();
  Context context(build(model.bytes(), for_small_pictures("fp16")));
  context.set_input("x0", conv_net_inputs()["x0"]);
  context.run();
  const Tensor expected = context.output(model.output_name()).tensor();
  const Tensor y(DataType::Float32, {1, 10});
  context.set_output(model.output_name(), y);
  context.enqueue(nullptr);
  EXPECT_EQ(y.data<float>()[0], 0);
  context.wait();
  EXPECT_TRUE(close(y, expected, 0));
}

TEST(GpuEngine, ReportsAFaultInAQueuedRunWhenItIsWaitedFor) {
  const TestModel model = transformer();
  BuildOptions options = on_gpu();
  options.opt_shapes = {{"x0", {1, 7}}, {"x1", {1, 7}}};
  Context context(build(model.bytes(), options));
  Values inputs = transformer_inputs();
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  EXPECT_THAT([&] { context.enqueue(nullptr); },
              fails_with(Kind::InvalidArgument, "needs a buffer"));
  context.run();
  Values outputs;
  for (size_t i = 0; i < 2; ++i)
    outputs[model.output_name(i)] = context.output(model.output_name(i));
  for (const auto& [name, value] : outputs) context.set_output(name, value.tensor());

  int64_t& token = inputs["x0"].tensor().data<int64_t>()[3];
  token = 1000;
  context.enqueue(nullptr);
  EXPECT_THAT([&] { context.wait(); }, fails_with(Kind::InvalidArgument, "Gather", "index 1000"));
  token = 2;
  context.enqueue(nullptr);
  context.wait();
  EXPECT_TRUE(model.gives(inputs, outputs));
}

TEST(GpuEngine, RunsAnEarlierShapeAfterOneThatDidNotFitInMemory) {
  NEEDS_STANDIN();
  const Setting setting("FERRULE_STANDIN_FAULT", "little_memory");
  TestGraph g;
  g.outputs({g("Tanh", {g.input({Dim::symbol("n"), 8})})});
  const TestModel model(g.shared());
  Context context(build(model.bytes(), on_gpu()));
  const auto runs_right = [&](int64_t rows, int seed) {
    const Values inputs{{"x0", random_tensor({rows, 8}, seed)}};
    context.set_input("x0", inputs.at("x0"));
    context.run();
    return model.gives(inputs, {{model.output_name(), context.output(model.output_name())}});
  };
  for (const int seed : {1, 2}) EXPECT_TRUE(runs_right(4, seed));
  EXPECT_THAT([&] { runs_right(1 << 16, 3); }, fails_with(Kind::Limit, "out of GPU memory"));
  EXPECT_TRUE(runs_right(4, 4));
}

TEST(GpuEngine, ServesManyThreads) {
  const TestModel model = conv_net();
  const Engine engine = load(build(model.bytes(), for_small_pictures()).to_bytes());
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        for (int round = 0; round < 3; ++round)
          right += model.runs_on(engine, conv_net_inputs(1 + i % 2)) ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(right, 12);
}

TEST(GpuEngine, RefusesTensorsInTheWrongMemory) {
  const TestModel model = conv_net();
  Tensor x = conv_net_inputs()["x0"].tensor();
  const Engine for_cpu = build(model.bytes());
  EXPECT_THAT([&] { for_cpu.run({{"x0", to_device(x)}}); },
              fails_with(Kind::InvalidArgument, "\"x0\" is in a GPU's memory", "for the CPU"));
  EXPECT_THAT([&] { Context(for_cpu).enqueue(nullptr); },
              fails_with(Kind::InvalidArgument, "Use run"));
  const Tensor mislabelled = Tensor::device_view(x.type(), x.shape(), x.raw_data());
  EXPECT_THAT([&] { build(model.bytes(), for_small_pictures()).run({{"x0", mislabelled}}); },
              fails_with(Kind::InvalidArgument, "\"x0\"", "is in the host's"));
  EXPECT_THROW(mislabelled.clone(), Error);
  EXPECT_THROW(Value::sequence({mislabelled}), Error);
}

TEST(GpuBuild, NamesAStepThatOverflowsFloat16) {
  TestGraph g;
  Variable* y = g("MatMul", {g.input({2, 64}), g.weights({64, 8}, 1e4, 2e4)});
  y->producer()->name = "large";
  g.outputs({y});
  const TestModel model(g.shared());
  EXPECT_THAT([&] { build(model.bytes(), on_gpu("fp16")); },
              fails_with(Kind::Device, "node \"large\"", "inf on the GPU", "\"bf16\""));
  EXPECT_EQ(build(model.bytes(), on_gpu("bf16")).report().precision, "bf16");
}

TEST(GpuBuild, AllowsForSumsThatCancel) {
  TestGraph g;
  // Each result is a thousandth of its terms, so that the weights' rounding is a large part of it.
  Variable* weights = g.constant(Tensor::from<float>({2, 2}, {1.0003F, 0.7003F, -1.0F, -0.7F}));
  g.outputs({g("MatMul", {g("Expand", {g.input({16, 1}), g.integers({16, 2})}), weights})});
  for (const char* precision : {"tf32", "fp16", "bf16"}) {
    EXPECT_EQ(build(TestModel(g.shared()).bytes(), on_gpu(precision)).report().precision,
              precision);
  }
}

TEST(GpuBuild, SaysWhenNothingRunsOnTheGpuOrItCannotCheck) {
  const auto notices_for = [](const TestGraph& g) {
    std::vector<std::string> notices;
    BuildOptions options = on_gpu();
    options.callbacks = keeping(notices);
    build(TestModel(g.shared()).bytes(), options);
    return notices;
  };
  using namespace ::testing;
  TestGraph cpu_only;
  cpu_only.outputs({cpu_only("Atan", {cpu_only.input({4})})});
  EXPECT_THAT(notices_for(cpu_only), ElementsAre(HasSubstr("all of it runs on the CPU")));
  TestGraph picky;
  picky.outputs({picky("Tanh", {picky.reshape(picky.input({1, Dim::symbol("n")}), {7, -1})})});
  EXPECT_THAT(notices_for(picky), ElementsAre(HasSubstr("could not be checked")));
}

TEST(GpuBuild, GivesTheBackEndsNoticesToItsCallbackWhileItLasts) {
  gpu::Notices back_end;
  std::vector<std::string> notices;
  BuildOptions options = for_small_pictures();
  options.callbacks = keeping(notices);
  options.callbacks.progress = [&](const std::string& stage, size_t, size_t) {
    back_end.say_once("while " + stage);
  };
  build(conv_net().bytes(), options);
  ::testing::internal::CaptureStderr();
  back_end.say_once("afterwards");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "ferrule: afterwards\n");
  EXPECT_THAT(notices, ::testing::Contains("while checking").Times(1));
  EXPECT_THAT(notices, ::testing::Not(::testing::Contains("afterwards")));
}

TEST(GpuBuild, SaysWhatIsMissingOrWrong) {
  NEEDS_STANDIN();
  const TestModel model = conv_net();
  const std::tuple<const char*, Kind, const char*> cases[] = {
      {"no_driver", Kind::Device, "no NVIDIA driver"},
      {"old_driver", Kind::Device, "driver is for CUDA 12.4"},
      {"no_device", Kind::Device, "finds no GPU"},
      {"old_device", Kind::Device, "compute capability 7.0"},
      {"little_memory", Kind::Limit, "out of GPU memory"},
      {"wrong_gemms", Kind::Device, "runs in NHWC: on sample input its element"},
  };
  for (const auto& [fault, kind, text] : cases) {
    const Setting setting("FERRULE_STANDIN_FAULT", fault);
    BuildOptions options = on_gpu();
    options.opt_shapes = {{"x0", {1, 3, 128, 128}}};
    EXPECT_THAT([&] { build(model.bytes(), options); }, fails_with(kind, text));
  }
}

TEST(GpuBuild, RefusesWhatIsNoDeviceOrPlugin) {
  const TestModel model = conv_net();
  const auto building = [&](const std::string& device, const std::string& precision = "fp32") {
    return [=, &model] { build(model.bytes(), {.precision = precision, .device = device}); };
  };
  for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:0x", "CUDA"}) {
    EXPECT_THAT(building(device), fails_with(Kind::Unsupported, device, "cuda:N"));
  }
  EXPECT_THAT(building("cuda", "int4"), fails_with(Kind::Unsupported, "int4", "bf16"));
  EXPECT_THAT(building("cuda:99"), fails_with(Kind::Device, "there is no GPU 99"));
  for (const auto& [path, text] : {std::pair("/no/such/file.so", "plug-in cannot be loaded"),
                                   {"libm.so.6", "is not Ferrule's CUDA plug-in"}}) {
    const Setting setting("FERRULE_CUDA_LIBRARY", path);
    EXPECT_THAT(building("cuda"), fails_with(Kind::Device, path, text));
  }
}

}  // namespace
}  // namespace ferrule::testing
