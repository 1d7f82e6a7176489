#include "on_gpu.h"

#include <dlfcn.h>

#include <cstdlib>

#include "backends/gpu/checking.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "ops/interpreter.h"
#include "passes/simplify/simplify.h"

namespace ferrule::testing {
namespace {

constexpr const char* kLibraryVariable = "FERRULE_CUDA_LIBRARY";
[[maybe_unused]] const int standin_is_default = setenv(kLibraryVariable, STANDIN_PATH, 0);

runtime::Program lowered_copy(const ir::Graph& source, std::string_view precision) {
  const ir::GraphPtr graph = source.clone();
  const auto backend = cuda::make_backend({.precision = *find_precision(precision)});
  passes::simplify(*graph);
  Team alone;
  backend->lower(*graph, alone, {});
  return {graph, backend};
}

void copy_on_default_stream(cuda::Device& device, Tensor& to, const Tensor& from) {
  const std::unique_ptr<gpu::Stream> stream = device.make_stream();
  stream->begin(static_cast<void*>(nullptr));
  gpu::copy_tensor(*stream, from, to);
  stream->wait();
  stream->end();
}

}  // namespace

void* plugin_symbol(const char* name) {
  static void* const plugin = dlopen(std::getenv(kLibraryVariable), RTLD_NOW);
  return plugin == nullptr ? nullptr : dlsym(plugin, name);
}

// Not by its path, since scripts/gpu-check takes a copy.
bool is_on_standin() { return plugin_symbol("ferrule_standin_count") != nullptr; }

int64_t standin_count(const char* what) {
  return reinterpret_cast<long (*)(const char*)>(plugin_symbol("ferrule_standin_count"))(what);
}

Setting::Setting(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

Setting::~Setting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

Tensor to_device(const Tensor& tensor, int ordinal) {
  const std::shared_ptr<cuda::Device> device = cuda::open_device(ordinal);
  const std::shared_ptr<void> memory = device->allocate(std::max<size_t>(tensor.byte_size(), 1));
  Tensor copy = Tensor::device_view(tensor.type(), tensor.shape(), memory.get(), memory);
  copy_on_default_stream(*device, copy, tensor);
  return copy;
}

Tensor to_host(const Tensor& tensor) {
  EXPECT_TRUE(tensor.is_on_device());
  Tensor copy = uninitialized(tensor.type(), tensor.shape());
  copy_on_default_stream(*cuda::open_device(0), copy, tensor);
  return copy;
}

bool run_and_wait(cuda::Device& device, cuda::Algorithm& algorithm,
                  cuda::Algorithm::Operands operands) {
  const std::shared_ptr<void> workspace = device.allocate(algorithm.workspace_bytes + 1);
  operands.workspace = workspace.get();
  const std::unique_ptr<gpu::Stream> stream = device.make_stream();
  stream->begin(std::nullopt);
  const bool has_run = algorithm.run(*stream, operands);
  stream->wait();
  stream->end();
  return has_run;
}

GraphOnGpu::GraphOnGpu(const TestGraph& source, std::string_view precision)
    : program_(lowered_copy(*source.shared(), precision)), executor_(program_, pool_) {}

std::vector<Value> GraphOnGpu::run(std::span<const Value> inputs) {
  std::vector<Value> outputs(program_.outputs().size());
  executor_.run(inputs, outputs);
  return outputs;
}

Names GraphOnGpu::steps(std::span<const Value> inputs) {
  std::vector<Value> outputs(program_.outputs().size());
  Names names;
  for (const runtime::StepReport& step : executor_.profile(inputs, outputs)) {
    names.push_back(step.is_on_device ? step.kernel : "cpu " + step.node->op_type);
  }
  return names;
}

void expect_on_gpu(std::string_view kernel, const TestGraph& graph, std::vector<Value> inputs,
                   std::source_location where) {
  using namespace ::testing;
  if (inputs.empty()) inputs = graph.random_inputs();
  const std::vector<Value> expected = ops::interpret(*graph.shared(), inputs);
  for (const std::string_view precision : {"fp32", "fp16", "bf16"}) {
    const ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), precision);
    const double tolerance =
        precision == "fp32" ? 1e-5 : gpu::tolerance(*find_precision(precision));
    GraphOnGpu on_gpu(graph, precision);
    for (int round = 0; round < 2; ++round) {
      const std::vector<Value> outputs = on_gpu.run(inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& wanted = expected[i].tensor();
        if (wanted.type() == DataType::Float32) {
          EXPECT_TRUE(close(outputs[i].tensor(), wanted, tolerance)) << "output " << i;
        } else {
          EXPECT_TRUE(identical(outputs[i].tensor(), wanted)) << "output " << i;
        }
      }
    }
    if (precision != "fp32") continue;
    EXPECT_THAT(on_gpu.steps(inputs),
                AllOf(Contains(std::string(kernel)), Each(Not(StartsWith("cpu")))));
  }
}

}  // namespace ferrule::testing
