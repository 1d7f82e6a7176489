// Test graphs on the machine's first WebGPU adapter, which is often a software one.
#pragma once

#include <source_location>

#include "backends/webgpu/backend.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {

/// Both stand for either of "gemm" and "gemv".
constexpr const char* kGemmKernel = "gem";
constexpr const char* kConvKernel = "gem";

/// The real driver as a lesser adapter, with counts of its calls.
class WatchedDriver final : public webgpu::Driver {
 public:
  explicit WatchedDriver(const webgpu::Limits& limits = {}, bool has_f16 = false);

  const webgpu::Adapter& adapter() const override { return adapter_; }
  webgpu::Object make_buffer(uint32_t bytes, webgpu::Usage usage) override;
  webgpu::Object make_pipeline(std::string_view wgsl, std::string_view layout) override;
  webgpu::Object make_bind_group(void* pipeline,
                                 std::span<const webgpu::BufferRange> ranges) override;
  void write(const webgpu::BufferRange& to, const void* from) override { real_.write(to, from); }
  void submit(std::span<const webgpu::Command> commands) override;
  void finish(std::span<const webgpu::Readback> readbacks) override;
  double time(std::span<const webgpu::Command> dispatches) override {
    return real_.time(dispatches);
  }
  bool is_lost() const override { return false; }

  struct Counts {
    /// Buffers, pipelines and bind groups.
    int objects = 0;
    int submissions = 0;
    int dispatches = 0;
    int waits = 0;

    bool operator==(const Counts&) const = default;
  };
  Counts counts;

 private:
  webgpu::Driver& real_;
  webgpu::Adapter adapter_;
};

/// A copy of a graph, lowered for the GPU, and an executor for it.
class GraphOnGpu {
 public:
  /// Without a driver, it uses the adapter as it is. `adjust` may change the lowered graph.
  explicit GraphOnGpu(const TestGraph& source, std::string_view precision = "fp32",
                      const std::shared_ptr<webgpu::Driver>& driver = {},
                      const std::function<void(ir::Graph&, const webgpu::Backend&)>& adjust = {});

  std::vector<Value> run(std::span<const Value> inputs);
  /// The kernel of each step, or for one on the CPU, "cpu" and its operator.
  Names steps(std::span<const Value> inputs);

 private:
  ThreadPool pool_{1};
  runtime::Program program_;
  runtime::Executor executor_;
};

/// Checks a graph against the interpreter, as it is launched and as it is replayed. It must use a
/// kernel whose name starts with `kernel`, and no step may run on the CPU.
///
/// It runs in fp32, and in one of these ways in turn, or in all if FERRULE_EVERY_VARIANT is set: in
/// fp16; in fp16 within the default limits and without shader-f16; in bf16; and with bindings so
/// small that its tensors are split.
void expect_on_gpu(std::string_view kernel, const TestGraph& graph, std::vector<Value> inputs = {},
                   std::source_location where = std::source_location::current());

}  // namespace ferrule::testing
