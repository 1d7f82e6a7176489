// The GPU layer on a back end that has only a device, a stream and one step. Its buffers are
// numbers in a table, so any use of a handle as a pointer would crash.
#include <cstring>
#include <map>

#include "backends/gpu/backend.h"
#include "base/tensors.h"
#include "ops/interpreter.h"
#include "passes/simplify/simplify.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using gpu::Address;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct MockMemory {
  /// Throws unless the range is inside one buffer.
  std::byte* at(Address address, size_t bytes) {
    std::vector<std::byte>& buffer = buffers.at(address.buffer);
    require(address.offset + bytes <= buffer.size(), "the range is outside its buffer");
    return buffer.data() + address.offset;
  }

  float& element(const gpu::Ref& ref, int64_t index) {
    return *reinterpret_cast<float*>(at(ref.address + index * sizeof(float), sizeof(float)));
  }

  std::map<gpu::Buffer*, std::vector<std::byte>> buffers;
  int uploads = 0;
  int downloads = 0;
  int copies = 0;
};

/// Does its work at once, and only on float32.
class MockStream final : public gpu::Stream {
 public:
  explicit MockStream(MockMemory& memory) : memory_(memory) {}

  void begin(std::optional<void*> /*native*/) override {}
  void end() noexcept override {}
  void wait() override {}

  void upload(Address to, const void* from, size_t bytes) override {
    std::memcpy(memory_.at(to, bytes), from, bytes);
    ++memory_.uploads;
  }

  void download(void* to, Address from, size_t bytes) override {
    std::memcpy(to, memory_.at(from, bytes), bytes);
    ++memory_.downloads;
  }

  void copy(Address to, Address from, size_t bytes) override {
    std::memcpy(memory_.at(to, bytes), memory_.at(from, bytes), bytes);
    ++memory_.copies;
  }

  void rearrange(const gpu::Copy& copy, const gpu::Ref& from, const gpu::Ref& to) override {
    require(!copy.pads, "the mock cannot pad");
    for (uint32_t position = 0; position < copy.axes.count; ++position) {
      int64_t source = copy.from.start;
      int64_t target = copy.to.start;
      int64_t rest = position;
      for (int axis = copy.axes.rank - 1; axis >= 0; rest /= copy.axes.sizes[axis--]) {
        source += rest % copy.axes.sizes[axis] * copy.from.steps[axis];
        target += rest % copy.axes.sizes[axis] * copy.to.steps[axis];
      }
      memory_.element(to, target) = memory_.element(from, source);
    }
  }

  void sample_picture(const gpu::PictureSampling& /*task*/) override {
    fail("the mock cannot sample pictures");
  }

  double time(FunctionRef<void()> launches) override {
    launches();
    return 0;
  }

 private:
  MockMemory& memory_;
};

class MockDevice final : public gpu::Device {
 public:
  std::string description() const override { return "in a table"; }
  std::unique_ptr<gpu::Stream> make_stream() override {
    return std::make_unique<MockStream>(memory);
  }

  std::shared_ptr<gpu::Buffer> allocate(size_t bytes) override {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the handle is not an address.
    auto* handle = reinterpret_cast<gpu::Buffer*>(memory.buffers.size() + 1);
    memory.buffers[handle].resize(bytes);
    return {handle, [](gpu::Buffer*) {}};
  }

  size_t free_bytes() const override { return size_t{1} << 30; }

  MockMemory memory;
};

/// Its only step is a GEMM of two matrices, which adds `error` to each result.
class MockBackend final : public gpu::Backend {
 public:
  explicit MockBackend(float error) : Backend(std::make_shared<MockDevice>(), {}), error_(error) {}

  std::string_view name() const override { return "mock"; }
  MockMemory& memory() const { return static_cast<MockDevice&>(*device()).memory; }

  gpu::StepPtr bind_step(gpu::Family family, const gpu::Binding& binding) const override {
    if (family != gpu::Family::MatMul) return nullptr;
    const int64_t rows = binding.output_shape()[0];
    const int64_t columns = binding.output_shape()[1];
    const int64_t depth = binding.input_shape(0)[1];
    return gpu::make_device_step("gemm", [=, this](const gpu::DeviceLaunch& launch) {
      for (int64_t i = 0; i < rows * columns; ++i) {
        float sum = error_;
        for (int64_t k = 0; k < depth; ++k) {
          sum += memory().element(launch.inputs[0], i / columns * depth + k) *
                 memory().element(launch.inputs[1], k * columns + i % columns);
        }
        memory().element(launch.outputs[0], i) = sum;
      }
    });
  }

 private:
  float error_;
};

/// A graph that is lowered for the mock.
struct OnMock {
  explicit OnMock(const TestGraph& source, float error = 0)
      : backend(std::make_shared<MockBackend>(error)), program(lowered(source), backend) {}

  ir::GraphPtr lowered(const TestGraph& source) const {
    ir::GraphPtr graph = source.shared()->clone();
    passes::simplify(*graph);
    Team alone;
    backend->lower(*graph, alone, {});
    return graph;
  }

  Tensor run(std::span<const Value> inputs, const runtime::RunMode& mode = {}) {
    std::vector<Value> outputs(1);
    executor.run(inputs, outputs, mode);
    return outputs[0].tensor();
  }

  std::shared_ptr<MockBackend> backend;
  runtime::Program program;
  ThreadPool pool{1};
  runtime::Executor executor{program, pool};
};

/// The mock has no LogSoftmax, so the CPU runs that between the two GEMMs.
void add_gemms_around_softmax(TestGraph& g) {
  Variable* hidden = g("LogSoftmax", {g("MatMul", {g.input({3, 5}), g.weights({5, 7})})});
  g.outputs({g.transpose(g("MatMul", {hidden, g.weights({7, 4})}), {1, 0})});
}

TEST(MockGpu, SharesAGraphWithTheCpu) {
  TestGraph g;
  add_gemms_around_softmax(g);
  OnMock mock(g);
  const MockMemory& memory = mock.backend->memory();
  for (int run = 1; run <= 3; ++run) {
    const std::vector<Value> inputs{random_tensor({3, 5}, run)};
    EXPECT_TRUE(close(mock.run(inputs), ops::interpret(*g.shared(), inputs)[0].tensor()));
    // Two weights once, and then two values each way in every run, all in one arena.
    EXPECT_EQ(memory.uploads, 2 + 2 * run);
    EXPECT_EQ(memory.downloads, 2 * run);
    EXPECT_EQ(memory.buffers.size(), 3);
  }

  std::vector<Value> outputs(1);
  Names steps;
  for (const runtime::StepReport& step : mock.executor.profile(g.random_inputs(), outputs)) {
    steps.push_back(step.device + " " + step.kernel);
  }
  EXPECT_THAT(steps, ElementsAre("mock gemm", "cpu softmax", "mock gemm", "mock copy"));
  EXPECT_EQ(mock.backend->target(), "mock in a table");
}

TEST(MockGpu, UsesACallersBuffersInPlace) {
  TestGraph g;
  g.outputs({g("MatMul", {g.input({3, 5}), g.weights({5, 7})})});
  OnMock mock(g);
  gpu::Device& device = *mock.backend->device();
  const std::unique_ptr<gpu::Stream> stream = device.make_stream();
  const std::shared_ptr<gpu::Buffer> buffer = device.allocate(15 * sizeof(float));
  Tensor x = Tensor::device_view(DataType::Float32, {3, 5}, buffer.get());
  for (int run = 1; run <= 3; ++run) {
    const std::vector<Value> inputs{random_tensor({3, 5}, run)};
    gpu::copy_tensor(*stream, inputs[0].tensor(), x);
    const Tensor y = mock.run(std::vector<Value>{x});
    ASSERT_TRUE(y.is_on_device());
    Tensor on_host = uninitialized(y.type(), y.shape());
    gpu::copy_tensor(*stream, y, on_host);
    EXPECT_TRUE(close(on_host, ops::interpret(*g.shared(), inputs)[0].tensor()));
  }
  // Only the first run copies the input to the arena and the result out of it.
  EXPECT_EQ(mock.backend->memory().copies, 2);
}

TEST(MockGpu, IsCheckedAgainstTheCpu) {
  TestGraph g;
  add_gemms_around_softmax(g);
  size_t checked = 0;
  OnMock(g).run(g.random_inputs(), {.checked_steps = &checked});
  EXPECT_EQ(checked, 3);
  EXPECT_THAT(
      error_of([&] { OnMock(g, 0.1F).run(g.random_inputs(), {.checked_steps = &checked}); }),
      HasSubstr("on the GPU, but"));
}

}  // namespace
}  // namespace ferrule::testing
