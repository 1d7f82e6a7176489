// Contexts on a caller's streams, and in a caller's CUDA graphs.
#include <deque>
#include <thread>

#include "base/tensors.h"
#include "caller.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

/// Unaligned is on the device, one element past the start of an allocation.
enum class Memory : uint8_t { Device, Unaligned, Pinned, Pageable };

Tensor tensor_in(Memory memory, DataType type, const Shape& shape) {
  if (memory == Memory::Pageable) return {type, shape};
  const size_t bytes = (element_count(shape) + 1) * element_size(type);
  const std::shared_ptr<cuda::Device> device = cuda::open_device(0);
  if (memory == Memory::Pinned) {
    const std::shared_ptr<void> block = device->allocate_pinned(bytes);
    return Tensor::view(type, shape, block.get(), block);
  }
  const std::shared_ptr<void> block = device->allocate(bytes);
  const size_t offset = memory == Memory::Unaligned ? element_size(type) : 0;
  return Tensor::device_view(type, shape, static_cast<char*>(block.get()) + offset, block);
}

/// A caller's tensors for one set of shapes.
struct Buffers {
  /// They take the shapes of `sample` and of its results.
  Buffers(const Engine& engine, const Values& sample, Memory memory = Memory::Device) {
    const auto like = [&](const Value& value) {
      return tensor_in(memory, value.tensor().type(), value.tensor().shape());
    };
    for (const auto& [name, value] : sample) inputs[name] = like(value);
    for (const auto& [name, value] : engine.run(sample)) outputs[name] = like(value);
    fill(sample);
  }

  void give_to(Context& context) const {
    for (const auto& [name, value] : inputs) context.set_input(name, value);
    for (const auto& [name, value] : outputs) context.set_output(name, value.tensor());
  }

  /// Also clears the outputs, so that an earlier run's results cannot pass.
  void fill(const Values& values) const {
    for (const auto& [name, value] : inputs) copier.copy(value.tensor(), values.at(name).tensor());
    for (const auto& [name, value] : outputs) {
      copier.copy(value.tensor(), Tensor(value.tensor().type(), value.tensor().shape()));
    }
  }

  Values results() const {
    Values values;
    for (const auto& [name, value] : outputs) values[name] = copier.on_host(value.tensor());
    return values;
  }

  Values inputs;
  Values outputs;
  CallerStream copier;
};

Engine engine_for(const TestModel& model, std::string precision = "fp32") {
  return build(model.bytes(), {.precision = std::move(precision), .device = "cuda"});
}

Engine float16_transformer() {
  BuildOptions options{.precision = "fp16", .device = "cuda"};
  options.opt_shapes = {{"x0", {1, 7}}, {"x1", {1, 7}}};
  return build(transformer().bytes(), options);
}

Values pictures(int64_t batch, uint32_t seed) {
  return {{"x0", random_tensor({batch, 3, 8, 8}, seed)}};
}

Values rows_of_eight(int64_t count, uint32_t seed) {
  return {{"x0", random_tensor({count, 8}, seed)}};
}

TestModel two_layers() {
  TestGraph g;
  Variable* x = g("Tanh", {g("MatMul", {g.input({Dim::symbol("n"), 8}), g.weights({8, 8})})});
  g.outputs({g("MatMul", {x, g.weights({8, 8})})});
  return TestModel(g.shared());
}

/// TensorRT's usual pattern: one ordinary run, and then one in the capture.
CallerStream::Graph captured_run(Context& context, const Buffers& buffers,
                                 const CallerStream& stream,
                                 cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  buffers.give_to(context);
  context.enqueue(stream.get());
  const CallerStream::Graph graph = stream.capture([&] { context.enqueue(stream.get()); }, mode);
  stream.wait();
  return graph;
}

::testing::AssertionResult replays(const TestModel& model, const CallerStream& stream,
                                   const CallerStream::Graph& graph, const Buffers& buffers,
                                   const Values& inputs) {
  buffers.fill(inputs);
  stream.launch(graph);
  return model.gives(inputs, buffers.results());
}

TEST(Capture, ReplaysOnNewDataInEveryModeAndKindOfMemory) {
  const TestModel model = conv_net();
  const Engine engine = engine_for(model);
  for (const auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                          cudaStreamCaptureModeRelaxed}) {
    for (const Memory memory :
         {Memory::Device, Memory::Unaligned, Memory::Pinned, Memory::Pageable}) {
      SCOPED_TRACE(fmt::format("mode {}, memory {}", int{mode}, static_cast<int>(memory)));
      const CallerStream stream(memory == Memory::Pinned ? cudaStreamDefault
                                                         : cudaStreamNonBlocking);
      const Buffers buffers(engine, pictures(1, 0), memory);
      Context context(engine);
      const auto graph = captured_run(context, buffers, stream, mode);
      for (const uint32_t seed : {1, 2}) {
        EXPECT_TRUE(replays(model, stream, graph, buffers, pictures(1, seed)));
      }
      buffers.fill(pictures(1, 3));
      context.run();
      EXPECT_TRUE(model.gives(pictures(1, 3), buffers.results()));
    }
  }
}

TEST(Capture, GivesWhatAnUncapturedRunGivesInFloat16AndReportsFaults) {
  const Engine engine = float16_transformer();
  Values inputs = transformer_inputs();
  const Buffers buffers(engine, inputs);
  const CallerStream stream;
  Context context(engine);
  buffers.give_to(context);
  // By then the context replays a graph of its own.
  for (int round = 0; round < 3; ++round) context.run();
  const auto graph = captured_run(context, buffers, stream);

  int64_t& token = inputs["x0"].tensor().data<int64_t>()[3];
  token = 1000;
  buffers.fill(inputs);
  stream.launch(graph);
  EXPECT_THAT([&] { context.wait(); }, fails_with(Error::Kind::InvalidArgument, "index 1000"));
  token = 2;
  buffers.fill(inputs);
  stream.launch(graph);
  context.wait();
  const Values results = buffers.results();
  for (const auto& [name, value] : engine.run(inputs)) {
    EXPECT_TRUE(close(results.at(name).tensor(), value.tensor(), 0)) << name;
  }
}

TEST(Capture, WritesOutputsThatAreInputsConstantsOrViewsOnEveryLaunch) {
  TestGraph g;
  Variable* x = g.input({3, 8});
  Variable* y = g("Tanh", {x});
  g.outputs(
      {g.reshape(x, {24}), g.weights({2}), y, g.reshape(y, {4, 6}), g("Identity", {g.input({2})})});
  const TestModel model(g.shared());
  const Engine engine = engine_for(model);
  const auto inputs = [](uint32_t seed) {
    return Values{{"x0", random_tensor({3, 8}, seed)}, {"x1", random_tensor({2}, seed)}};
  };
  for (const Memory memory : {Memory::Device, Memory::Pinned, Memory::Pageable}) {
    const Buffers buffers(engine, inputs(0), memory);
    const CallerStream stream;
    Context context(engine);
    const auto graph = captured_run(context, buffers, stream);
    for (const uint32_t seed : {1, 2}) {
      EXPECT_TRUE(replays(model, stream, graph, buffers, inputs(seed)));
    }
  }
}

TEST(Capture, KeepsItsMemoryWhateverTheContextRunsLater) {
  const TestModel model = two_layers();
  const Engine engine = engine_for(model, "fp16");
  for (const Memory memory : {Memory::Device, Memory::Pageable}) {
    const CallerStream stream;
    const Buffers small(engine, rows_of_eight(2, 0), memory);
    const Buffers large(engine, rows_of_eight(300, 0), memory);
    Context context(engine);
    const auto small_graph = captured_run(context, small, stream);
    const auto large_graph = captured_run(context, large, stream);
    // The first shape has run, though not in the arena as it is now.
    small.give_to(context);
    const auto later_graph = stream.capture([&] { context.enqueue(stream.get()); });

    uint32_t seed = 0;
    const auto expect_replay = [&](const auto& graph, const Buffers& buffers, int64_t rows) {
      const Values inputs = rows_of_eight(rows, ++seed);
      buffers.fill(inputs);
      stream.launch(graph);
      EXPECT_TRUE(close(buffers.results().begin()->second.tensor(),
                        engine.run(inputs).begin()->second.tensor(), 0));
    };
    for (int round = 0; round < 2; ++round) {
      expect_replay(small_graph, small, 2);
      expect_replay(large_graph, large, 300);
      expect_replay(later_graph, small, 2);
      context.release_memory();
    }
  }
}

TEST(Capture, KeepsItsStepsAfterManyOtherShapes) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("n"), 8});
  // This operand is made for each shape, and belongs to that shape's plan.
  Variable* sizes = g("Cast", {g("Shape", {x})}, {{"to", static_cast<int64_t>(DataType::Float32)}});
  g.outputs({g("Mul", {g("Tanh", {x}), g("ReduceSum", {sizes})})});
  const TestModel model(g.shared());
  const Engine engine = engine_for(model);
  const Buffers buffers(engine, rows_of_eight(2, 0));
  const CallerStream stream;
  Context context(engine);
  const auto graph = captured_run(context, buffers, stream);
  context.set_output(model.output_name(), Tensor());
  for (int64_t count = 3; count < 80; ++count) {
    context.set_input("x0", rows_of_eight(count, 0)["x0"]);
    context.run();
  }
  EXPECT_TRUE(replays(model, stream, graph, buffers, rows_of_eight(2, 1)));
}

TEST(Capture, RefusesWhatNeedsTheHostAndLeavesTheCaptureValid) {
  const auto expect_refused = [](const TestGraph& g, const Values& inputs, bool warms_up,
                                 const auto& failure) {
    const TestModel model(g.shared());
    const Engine engine = load(engine_for(model).to_bytes());
    const Buffers buffers(engine, inputs);
    const CallerStream stream;
    Context context(engine);
    buffers.give_to(context);
    if (warms_up) context.enqueue(stream.get());
    stream.capture([&] { EXPECT_THAT([&] { context.enqueue(stream.get()); }, failure); });
    stream.wait();
    buffers.fill(inputs);
    context.enqueue(stream.get());
    context.wait();
    EXPECT_TRUE(model.gives(inputs, buffers.results()));
  };
  TestGraph cold;
  cold.outputs({cold("Conv", {cold.input({1, 3, 8, 8}), cold.weights({4, 3, 3, 3})})});
  expect_refused(cold, pictures(1, 0), false,
                 fails_with(Error::Kind::InvalidArgument, "once before the capture"));

  TestGraph on_cpu;
  on_cpu.outputs({on_cpu("Det", {on_cpu("Tanh", {on_cpu.input({8, 8})})})});
  expect_refused(on_cpu, rows_of_eight(8, 0), true,
                 fails_with(Error::Kind::Unsupported, "Det", "runs on the CPU"));

  TestGraph dynamic;
  dynamic.outputs({dynamic("NonZero", {dynamic("Tanh", {dynamic.input({2, 8})})})});
  expect_refused(dynamic, rows_of_eight(2, 0), true,
                 fails_with(Error::Kind::Unsupported, "NonZero", "read its data"));
}

TEST(Capture, IsNotSpoiltByAnotherThreadsRuns) {
  const TestModel model = two_layers();
  const Engine engine = engine_for(model);
  const Buffers buffers(engine, rows_of_eight(2, 0));
  const CallerStream stream;
  Context context(engine);
  buffers.give_to(context);
  context.enqueue(stream.get());
  const auto graph = stream.capture([&] {
    context.enqueue(stream.get());
    // They allocate, free and wait, which a capture in the global mode forbids by default.
    const std::jthread other([&] {
      for (const int64_t count : {3, 3, 500}) {
        EXPECT_TRUE(model.runs_on(engine, rows_of_eight(count, 1)));
      }
    });
  });
  stream.wait();
  EXPECT_TRUE(replays(model, stream, graph, buffers, rows_of_eight(2, 2)));
}

TEST(Enqueue, FollowsBuffersThatRepeatAndBuffersThatChange) {
  const TestModel model = two_layers();
  const Engine engine = engine_for(model);
  std::deque<Buffers> sets;
  for (int i = 0; i < 7; ++i) {
    sets.emplace_back(engine, rows_of_eight(i == 6 ? 90 : 3, 0),
                      i == 2 ? Memory::Unaligned : Memory::Device);
  }
  const CallerStream stream;
  Context context(engine);
  uint32_t seed = 0;
  for (const int i : {0, 0, 0, 1, 0, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 5, 0, 6, 0, 0, 1}) {
    const Values inputs = rows_of_eight(i == 6 ? 90 : 3, ++seed);
    sets[i].fill(inputs);
    sets[i].give_to(context);
    context.enqueue(stream.get());
    stream.wait();
    EXPECT_TRUE(model.gives(inputs, sets[i].results())) << "run " << seed;
  }
}

TEST(Enqueue, KeepsOrderFromStreamToStream) {
  const TestModel model = two_layers();
  const Engine engine = engine_for(model);
  const CallerStream first;
  const CallerStream second;
  const Buffers a(engine, rows_of_eight(3, 1));
  const Buffers b(engine, rows_of_eight(3, 2));
  Context context(engine);
  a.give_to(context);
  context.run();
  a.fill(rows_of_eight(3, 3));
  // Each run reads what the one before it wrote.
  Values expected = rows_of_eight(3, 3);
  Tensor from = a.inputs.at("x0").tensor();
  Tensor to = b.inputs.at("x0").tensor();
  for (const CallerStream* stream : {&first, &second, &second, &first, &second}) {
    context.set_input("x0", from);
    context.set_output(model.output_name(), to);
    context.enqueue(stream->get());
    std::swap(from, to);
  }
  second.wait();
  const Tensor result = second.on_host(from);
  for (int round = 0; round < 5; ++round) expected["x0"] = engine.run(expected).begin()->second;
  EXPECT_TRUE(close(result, expected["x0"].tensor(), 0));
}

TEST(Enqueue, IsOneGraphLaunchAndOneEventForBuffersThatRepeat) {
  NEEDS_STANDIN();
  const Engine engine = float16_transformer();
  const Buffers buffers(engine, transformer_inputs());
  const CallerStream stream;
  Context context(engine);
  buffers.give_to(context);
  for (int round = 0; round < 2; ++round) context.enqueue(stream.get());
  const auto counts = [] {
    std::vector<int64_t> all;
    for (const char* what : {"replays", "events", "copies", "kernels", "queries", "waits"}) {
      all.push_back(standin_count(what));
    }
    return all;
  };
  std::vector<int64_t> expected = counts();
  ++expected[0];
  ++expected[1];
  context.enqueue(stream.get());
  EXPECT_EQ(counts(), expected);
}

TEST(SecondGpu, IsUsedWithoutStartingTheFirst) {
  NEEDS_STANDIN();
  const TestModel model = conv_net();
  const int64_t before = standin_count("contexts on 0");
  // Each thread starts without a context.
  std::optional<Engine> engine;
  // This is how ONNX Runtime's C API finds out whether to list CUDA.
  std::jthread([] { cuda::open_device(0); }).join();
  std::jthread([&] { engine = build(model.bytes(), {.device = "cuda:1"}); }).join();
  std::jthread([&] {
    for (int round = 0; round < 3; ++round) EXPECT_TRUE(model.runs_on(*engine, pictures(1, 0)));
    Context context(*engine);
    context.set_input("x0", pictures(1, 0)["x0"]);
    context.set_output(model.output_name(), Tensor(DataType::Float32, {1, 10}));
    for (int round = 0; round < 2; ++round) context.enqueue(nullptr);
    int current = 1;
    EXPECT_CUDA(cudaGetDevice, &current);
    EXPECT_EQ(current, 0);
  }).join();
  std::jthread([&] { engine.reset(); }).join();
  EXPECT_EQ(standin_count("contexts on 0"), before);
}

TEST(SecondGpu, RefusesAStreamOfTheFirstAndLeavesItCurrent) {
  NEEDS_STANDIN();
  const TestModel model = two_layers();
  Context context(build(model.bytes(), {.device = "cuda:1"}));
  const CallerStream stream;
  context.set_input("x0", rows_of_eight(2, 0)["x0"]);
  context.set_output(model.output_name(), Tensor(DataType::Float32, {2, 8}));
  EXPECT_THAT([&] { context.enqueue(stream.get()); },
              fails_with(Error::Kind::InvalidArgument, "belongs to cuda:0", "on cuda:1"));
  context.run();
  int current = 1;
  EXPECT_CUDA(cudaGetDevice, &current);
  EXPECT_EQ(current, 0);
}

}  // namespace
}  // namespace ferrule::testing
