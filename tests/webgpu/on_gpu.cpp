#include "on_gpu.h"

#include <bit>
#include <cstdio>
#include <cstdlib>

#include "backends/gpu/checking.h"
#include "base/tensors.h"
#include "ops/interpreter.h"
#include "passes/simplify/simplify.h"

namespace ferrule::testing {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread is running.

/// Without an adapter the program is skipped, except in CI.
class NeedsAnAdapter final : public ::testing::Environment {
  void SetUp() override try { webgpu::Device::open(0); } catch (const Error& error) {
    std::puts(error.what());
    std::exit(std::getenv("CI") == nullptr ? 77 : 1);
  }
};

const auto* const kAdapterCheck = ::testing::AddGlobalTestEnvironment(new NeedsAnAdapter);
const bool kTriesEveryVariant = std::getenv("FERRULE_EVERY_VARIANT") != nullptr;

// NOLINTEND(concurrency-mt-unsafe)

runtime::Program lowered_copy(
    const ir::Graph& source, std::string_view precision,
    const std::shared_ptr<webgpu::Driver>& driver,
    const std::function<void(ir::Graph&, const webgpu::Backend&)>& adjust) {
  const auto backend = std::make_shared<webgpu::Backend>(
      driver ? std::make_shared<webgpu::Device>(driver) : webgpu::Device::open(0),
      backends::Request{.precision = find_precision(precision).value_or(Precision::Fp32)});
  const ir::GraphPtr graph = source.clone();
  passes::simplify(*graph);
  Team alone;
  backend->lower(*graph, alone, {});
  if (adjust) adjust(*graph, *backend);
  return {graph, backend};
}

/// Bindings in which the largest tensor takes from two to four chunks.
webgpu::Limits splitting_limits(const TestGraph& graph, std::span<const Value> inputs) {
  size_t largest = 64;
  const auto note = [&](const Tensor& tensor) { largest = std::max(largest, tensor.byte_size()); };
  for (const Value& input : inputs) note(input.tensor());
  for (const Variable* variable : graph.shared()->variables()) {
    if (!variable->fact.is_concrete()) continue;
    note(Tensor::view(variable->fact.type, variable->fact.sizes(), nullptr));
  }
  return {std::bit_floor(largest - 1), webgpu::Device::open(0)->driver().adapter().limits.bindings};
}

}  // namespace

WatchedDriver::WatchedDriver(const webgpu::Limits& limits, bool has_f16)
    : real_(webgpu::Device::open(0)->driver()), adapter_(real_.adapter()) {
  adapter_.limits = limits;
  adapter_.has_f16 &= has_f16;
}

webgpu::Object WatchedDriver::make_buffer(uint32_t bytes, webgpu::Usage usage) {
  ++counts.objects;
  if (usage == webgpu::Usage::Storage) {
    EXPECT_LE(bytes, adapter_.limits.binding_bytes);
  }
  return real_.make_buffer(bytes, usage);
}

webgpu::Object WatchedDriver::make_pipeline(std::string_view wgsl, std::string_view layout) {
  ++counts.objects;
  EXPECT_LE(layout.size() - 1, adapter_.limits.bindings);
  EXPECT_TRUE(adapter_.has_f16 || !wgsl.starts_with("enable"));
  // Each of these drivers has a device of its own, but compiling is slow.
  return webgpu::Device::open(0)->pipeline_for({std::string(wgsl), std::string(layout)});
}

webgpu::Object WatchedDriver::make_bind_group(void* pipeline,
                                              std::span<const webgpu::BufferRange> ranges) {
  ++counts.objects;
  return real_.make_bind_group(pipeline, ranges);
}

void WatchedDriver::submit(std::span<const webgpu::Command> commands) {
  ++counts.submissions;
  for (const webgpu::Command& command : commands) counts.dispatches += command.pipeline ? 1 : 0;
  real_.submit(commands);
}

void WatchedDriver::finish(std::span<const webgpu::Readback> readbacks) {
  ++counts.waits;
  real_.finish(readbacks);
}

GraphOnGpu::GraphOnGpu(const TestGraph& source, std::string_view precision,
                       const std::shared_ptr<webgpu::Driver>& driver,
                       const std::function<void(ir::Graph&, const webgpu::Backend&)>& adjust)
    : program_(lowered_copy(*source.shared(), precision, driver, adjust)),
      executor_(program_, pool_) {}

std::vector<Value> GraphOnGpu::run(std::span<const Value> inputs) {
  std::vector<Value> outputs(program_.outputs().size());
  executor_.run(inputs, outputs);
  return outputs;
}

Names GraphOnGpu::steps(std::span<const Value> inputs) {
  std::vector<ir::Fact> facts;
  for (const Value& input : inputs) facts.push_back(ir::Fact::of(input));
  Names names;
  for (const runtime::StepReport& step : executor_.plan(facts).steps) {
    names.push_back(step.is_on_device ? step.kernel : "cpu " + step.node->op_type);
  }
  return names;
}

void expect_on_gpu(std::string_view kernel, const TestGraph& graph, std::vector<Value> inputs,
                   std::source_location where) {
  using namespace ::testing;
  if (inputs.empty()) inputs = graph.random_inputs();
  const std::vector<Value> expected = ops::interpret(*graph.shared(), inputs);
  const auto check = [&](std::string_view precision, const std::shared_ptr<WatchedDriver>& driver) {
    const ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                            std::string(precision) + (driver ? " on a lesser adapter" : ""));
    const double tolerance = precision == "fp32"
                                 ? 1e-5
                                 : gpu::tolerance(find_precision(precision).value_or(Precision()));
    GraphOnGpu on_gpu(graph, precision, driver);
    for (int round = 0; round < 2; ++round) {
      const std::vector<Value> outputs = on_gpu.run(inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& wanted = expected[i].tensor();
        EXPECT_TRUE(wanted.type() == DataType::Float32
                        ? close(outputs[i].tensor(), wanted, tolerance)
                        : AssertionResult(identical(outputs[i].tensor(), wanted)))
            << "output " << i;
      }
    }
    EXPECT_THAT(on_gpu.steps(inputs),
                AllOf(Contains(StartsWith(std::string(kernel))), Each(Not(StartsWith("cpu")))));
  };
  check("fp32", nullptr);
  static std::map<const TestInfo*, uint32_t> calls;
  const uint32_t turn = calls[UnitTest::GetInstance()->current_test_info()]++ + where.line();
  const auto is_due = [&](uint32_t variant) { return kTriesEveryVariant || turn % 4 == variant; };
  if (is_due(0)) check("fp16", nullptr);
  if (is_due(1)) check("fp16", std::make_shared<WatchedDriver>());
  if (is_due(2)) check("bf16", nullptr);
  if (is_due(3)) check("fp32", std::make_shared<WatchedDriver>(splitting_limits(graph, inputs)));
}

}  // namespace ferrule::testing
