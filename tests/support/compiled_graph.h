// Test graphs on the fast path: simplified, lowered for the CPU, and run by an executor.
#pragma once

#include <map>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/executor.h"
#include "support/named_graph.h"
#include "support/test_graph.h"

namespace ferrule::testing {

/// A list attribute: `{"pads", Integers{1, 1}}`.
using Integers = std::vector<int64_t>;

/// The bound for a graph in which a Winograd convolution ran, relative to the largest output.
constexpr double kWinogradTolerance = 5e-5;

/// The end of a tensor that touches a page which can be neither read nor written.
enum class Guard : uint8_t { After, Before };

/// A copy of a numeric tensor that lies against a guard page.
Tensor guarded(const Tensor& tensor, Guard guard = Guard::After);

/// A compiled copy of a graph, and an executor for it.
class CompiledGraph {
 public:
  /// An empty instruction set is the best there is.
  explicit CompiledGraph(const TestGraph& source, std::string_view instruction_set = {},
                         int threads = 1, size_t workspace_limit = SIZE_MAX,
                         DataType half_type = DataType::Float32);

  /// The graph as lowered.
  const ir::Graph& graph() const { return program_.graph(); }
  runtime::Executor& executor() { return executor_; }

  /// Runs, leaving the executor to allocate the outputs.
  std::vector<Value> run(std::span<const Value> inputs);

  /// Runs with inputs and outputs against guard pages. Fails the test unless the inputs are left
  /// alone and the outputs are close() to `expected`, within `tolerance` or Winograd's bound.
  std::vector<Value> check(std::span<const Value> inputs, std::span<const Value> expected,
                           double tolerance = 1e-5, Guard guard = Guard::After);
  /// The same, expecting what the interpreter makes of the source graph.
  std::vector<Value> check(std::span<const Value> inputs);

  /// The kernel of each step of the last check().
  const Names& kernels() const { return kernels_; }

 private:
  ir::GraphPtr source_;
  runtime::Program program_;
  runtime::Executor executor_;
  Names kernels_;
};

struct Trial {
  /// If empty, TestGraph::random_inputs().
  std::vector<Value> inputs;
  double tolerance = 1e-5;
  /// As for cpu::make_backend().
  DataType half_type = DataType::Float32;
};

/// Checks the graph against the interpreter on every instruction set of this machine, with one
/// thread and with three, which must give the same bits. Returns each instruction set's kernels.
std::map<std::string, Names> expect_same_answer(
    const TestGraph& graph, const Trial& trial = {},
    std::source_location where = std::source_location::current());

/// expect_same_answer(), where a kernel whose name starts with `kernel`, paired or not, must run,
/// and no reference kernel may.
void expect_kernel(std::string_view kernel, const TestGraph& graph, const Trial& trial = {},
                   std::source_location where = std::source_location::current());

/// Seeded float32 elements, with NaN, infinity and minus infinity in turn at every `period`th.
Tensor with_non_finite(const Shape& shape, int64_t period);

}  // namespace ferrule::testing
