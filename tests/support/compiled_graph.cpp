#include "support/compiled_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "backends/cpu/backend.h"
#include "base/os/pages.h"
#include "base/tensors.h"
#include "ops/interpreter.h"
#include "passes/simplify/simplify.h"
#include "support/system.h"

namespace ferrule::testing {
namespace {

ThreadPool& pool_of(int threads) {
  static std::map<int, ThreadPool> pools;
  return pools.try_emplace(threads, threads, ThreadPool::Start::All).first->second;
}

runtime::Program compile_copy(const ir::Graph& source, std::string_view instruction_set,
                              int threads, DataType half_type) {
  const ir::GraphPtr graph = source.clone();
  const auto backend = cpu::make_backend(instruction_set, half_type);
  passes::simplify(*graph, /*has_elastic_steps=*/true);
  Team team(pool_of(threads));
  backend->lower(*graph, team, {});
  return {graph, backend};
}

bool is_numeric(const Value& value) {
  return value.is_tensor() && value.tensor().type() != DataType::String;
}

bool has_kernel(const Names& kernels, std::string_view prefix) {
  return std::any_of(kernels.begin(), kernels.end(), [&](const std::string& kernel) {
    return kernel.starts_with(prefix) || kernel.starts_with(fmt::format("paired_{}", prefix));
  });
}

/// A buffer for a result like `value`. It is filled with huge floats, so that an unwritten element
/// fails the comparison.
Value poisoned_like(const Value& value, Guard guard) {
  if (!is_numeric(value)) return {};
  Tensor buffer = guarded(value.tensor(), guard);
  std::memset(buffer.raw_data(), 0x7e, buffer.byte_size());
  return buffer;
}

}  // namespace

Tensor guarded(const Tensor& tensor, Guard guard) {
  const int64_t page = page_size();
  const auto bytes = static_cast<int64_t>(tensor.byte_size());
  const int64_t usable = round_up(bytes, page);
  const size_t mapped = usable + 2 * page;
  void* memory = os::allocate_pages(mapped);
  require(memory != nullptr, "cannot map {} bytes", mapped);
  const std::shared_ptr<void> owner(memory,
                                    [mapped](void* start) { os::free_pages(start, mapped); });
  std::byte* first = static_cast<std::byte*>(memory) + page;
  forbid_access(memory, page);
  forbid_access(first + usable, page);
  if (guard == Guard::After) first += usable - bytes;
  if (bytes > 0) std::memcpy(first, tensor.raw_data(), bytes);
  return Tensor::view(tensor.type(), tensor.shape(), first, owner);
}

CompiledGraph::CompiledGraph(const TestGraph& source, std::string_view instruction_set, int threads,
                             size_t workspace_limit, DataType half_type)
    : source_(source.shared()),
      program_(compile_copy(*source_, instruction_set, threads, half_type)),
      executor_(program_, pool_of(threads), workspace_limit) {}

std::vector<Value> CompiledGraph::run(std::span<const Value> inputs) {
  std::vector<Value> outputs(graph().outputs().size());
  executor_.run(inputs, outputs);
  return outputs;
}

std::vector<Value> CompiledGraph::check(std::span<const Value> inputs,
                                        std::span<const Value> expected, double tolerance,
                                        Guard guard) {
  std::vector<Value> copies;
  for (const Value& input : inputs) {
    copies.push_back(is_numeric(input) ? guarded(input.tensor(), guard) : input);
  }
  std::vector<Value> outputs;
  for (const Value& value : expected) outputs.push_back(poisoned_like(value, guard));

  kernels_.clear();
  for (const runtime::StepReport& step : executor_.profile(copies, outputs)) {
    kernels_.push_back(step.kernel);
  }
  if (has_kernel(kernels_, "winograd")) tolerance = kWinogradTolerance;
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(!is_numeric(inputs[i]) || identical(copies[i].tensor(), inputs[i].tensor()))
        << "input " << i << " was changed";
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(close(outputs[i].tensor(), expected[i].tensor(), tolerance))
        << "output " << i << " of " << ::testing::PrintToString(kernels_);
  }
  return outputs;
}

std::vector<Value> CompiledGraph::check(std::span<const Value> inputs) {
  return check(inputs, ops::interpret(*source_, inputs));
}

std::map<std::string, Names> expect_same_answer(const TestGraph& graph, const Trial& trial,
                                                std::source_location where) {
  const std::vector<Value> inputs = trial.inputs.empty() ? graph.random_inputs() : trial.inputs;
  const std::vector<Value> expected = ops::interpret(*graph.shared(), inputs);
  std::map<std::string, Names> kernels;
  for (const std::string& set : cpu::available_instruction_sets()) {
    const ::testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), set);
    try {
      CompiledGraph alone(graph, set, 1, SIZE_MAX, trial.half_type);
      CompiledGraph shared(graph, set, 3, SIZE_MAX, trial.half_type);
      const auto first = alone.check(inputs, expected, trial.tolerance, Guard::After);
      const auto second = shared.check(inputs, expected, trial.tolerance, Guard::Before);
      for (size_t i = 0; i < first.size(); ++i) {
        EXPECT_TRUE(identical(first[i].tensor(), second[i].tensor()))
            << "output " << i << " depends on the number of threads";
      }
      kernels[set] = alone.kernels();
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
  return kernels;
}

void expect_kernel(std::string_view kernel, const TestGraph& graph, const Trial& trial,
                   std::source_location where) {
  for (const auto& [set, kernels] : expect_same_answer(graph, trial, where)) {
    if (has_kernel(kernels, kernel) && !has_kernel(kernels, "reference")) continue;
    ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line()))
        << set << " ran " << ::testing::PrintToString(kernels) << ", expected " << kernel;
  }
}

Tensor with_non_finite(const Shape& shape, int64_t period) {
  constexpr std::array<float, 3> kSpecial{NAN, INFINITY, -INFINITY};
  Tensor tensor = random_tensor(shape, 77);
  for (int64_t i = period - 1; i < tensor.size(); i += period) {
    tensor.data<float>()[i] = kSpecial.at(i / period % kSpecial.size());
  }
  return tensor;
}

}  // namespace ferrule::testing
