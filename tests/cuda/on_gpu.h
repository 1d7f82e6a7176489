// Test graphs on a GPU, which is the stand-in unless FERRULE_CUDA_LIBRARY names another plug-in.
#pragma once

#include <source_location>

#include "backends/cuda/backend.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {

constexpr const char* kGemmKernel = "cublas";
constexpr const char* kConvKernel = "cudnn";

/// Null if the plug-in does not export it.
void* plugin_symbol(const char* name);
bool is_on_standin();
/// How often the stand-in has done something, such as "uploads".
int64_t standin_count(const char* what);

/// For a test that needs the stand-in's counts or faults, or its known algorithms.
#define NEEDS_STANDIN() \
  if (!is_on_standin()) GTEST_SKIP() << "only the stand-in can show this"

/// Sets an environment variable for a while.
class Setting {
 public:
  Setting(const char* name, const std::string& value);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

Tensor to_device(const Tensor& tensor, int ordinal = 0);
/// After all that is queued on the default stream.
Tensor to_host(const Tensor& tensor);

/// Allocates the algorithm's workspace, and runs it. Returns false if the library refuses it.
bool run_and_wait(cuda::Device& device, cuda::Algorithm& algorithm,
                  cuda::Algorithm::Operands operands);

/// A copy of a graph, lowered for the GPU, and an executor for it.
class GraphOnGpu {
 public:
  explicit GraphOnGpu(const TestGraph& source, std::string_view precision = "fp32");

  std::vector<Value> run(std::span<const Value> inputs);
  /// The kernel of each step, or for one on the CPU, "cpu" and its operator.
  Names steps(std::span<const Value> inputs);

 private:
  ThreadPool pool_{1};
  runtime::Program program_;
  runtime::Executor executor_;
};

/// Checks a graph against the interpreter, as it is launched and as it is replayed, in fp32, fp16
/// and bf16. It must use `kernel`, and no step may run on the CPU.
void expect_on_gpu(std::string_view kernel, const TestGraph& graph, std::vector<Value> inputs = {},
                   std::source_location where = std::source_location::current());

}  // namespace ferrule::testing
