#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/interpreter.h"
#include "runtime/demands.h"
#include "runtime/program.h"
#include "runtime/report.h"

namespace ferrule::runtime {

/// A callback that receives a variable's value. The value is valid only during the call.
using ops::Watcher;

/// How a run uses a device, if there is one, and what stops it.
struct RunMode {
  /// A caller's stream. If set, the run is queued on it, and run() returns without waiting.
  std::optional<void*> stream;
  /// If set, each of the device's steps is compared with the CPU's, and counted here.
  size_t* checked_steps = nullptr;
  /// As in RunOptions.
  const std::function<bool()>* cancel = nullptr;
  /// If set, receives the results of each step of the outermost graph.
  const Watcher* watcher = nullptr;
  /// One for each output. If empty, all are wanted as ordinary values.
  std::span<const Demand> demands;
  /// If set, each step is timed and added here.
  std::vector<StepReport>* profile = nullptr;
};

/// Throws unless a caller's buffer has the type and shape of the output's result.
void check_buffer(const std::string& name, const Tensor& buffer, const Value& result);

class Frame;
struct Workspace;

/// One caller's memory for running a program: an arena, and the plans of recent input shapes.
/// Used by one thread at a time. It stays usable after an error.
class Executor {
 public:
  /// The program and the pool must outlive the executor. A run that needs more than
  /// `workspace_limit` bytes throws a Limit error that gives the amount.
  Executor(const Program& program, ThreadPool& pool, size_t workspace_limit = SIZE_MAX);
  ~Executor();

  /// Runs on one value for each of the graph's inputs, whose facts the caller has checked.
  ///
  /// An element of `outputs` that holds a tensor is the caller's buffer: it is written in place,
  /// and must have the result's type and shape, or the error names it. It must not overlap an
  /// input, unless it is exactly the past of which ParameterUse says that it is the present.
  /// Any other is set to a result that shares memory with nothing else. With buffers for all, a
  /// run on shapes seen lately allocates nothing, unless a size depends on data.
  /// If any input is on a device, so are the results that are tensors of numbers, unless the back
  /// end has opaque memory.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunMode& mode = {});
  /// Waits for the runs that were left on a stream.
  void wait();

  /// run(), timing each step.
  std::vector<StepReport> profile(std::span<const Value> inputs, std::span<Value> outputs);

  /// Makes a plan for inputs with these facts, without running, allocating the arena or checking
  /// the workspace limit. Throws, naming the node, if the shapes do not fit the model.
  PlanReport plan(std::span<const ir::Fact> inputs) const;

  /// The shape that an output would have, from the plan that a run on these inputs then uses.
  std::optional<Shape> output_shape(std::span<const Value> inputs, size_t output);

  /// The memory that is held between runs.
  size_t held_bytes() const;
  /// Gives that memory back; the next run takes what it needs.
  void release_memory();

 private:
  std::unique_ptr<Workspace> shared_;
  std::unique_ptr<Frame> frame_;
  std::vector<bool> is_buffer_;  ///< For each output of a run, whether the caller gave its memory.
};

}  // namespace ferrule::runtime
