#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/interpreter.h"
#include "runtime/program.h"

namespace ferrule::runtime {

/// One step of a plan, for reports and profiles.
struct StepReport {
  const ir::Node* node = nullptr;
  /// The fast kernel's name, "reference", or "late" for a step that is bound only when it runs.
  std::string kernel;
  /// Types and shapes, as far as they are known.
  std::vector<ir::Fact> inputs;
  std::vector<ir::Fact> outputs;
  double flops = 0;
  bool is_on_device = false;
  // Only in a profile.
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration{};
};

/// What running a program on given shapes would take and give.
struct PlanReport {
  /// The arena: intermediate tensors and the fast kernels' scratch.
  size_t workspace_bytes = 0;
  /// Whether some sizes depend on data, so that a run takes more than the arena.
  bool has_late_steps = false;
  /// Concrete, but for those that depend on data.
  std::vector<ir::Fact> outputs;
  /// Views, and shape arithmetic that is done once for each plan, are not steps.
  std::vector<StepReport> steps;
};

/// Is shown a variable's value, which lasts only for the call.
using ops::Watcher;

/// How a run uses a device, if there is one, and what stops it.
struct RunMode {
  /// A stream of the caller's, on which to leave the run rather than wait for it.
  std::optional<void*> stream;
  /// If set, each of the device's steps is compared with the CPU's, and counted here.
  size_t* checked_steps = nullptr;
  /// As in RunOptions.
  const std::function<bool()>* cancel = nullptr;
  /// If set, is shown what each step of the outermost graph makes.
  const Watcher* watcher = nullptr;
};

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
  /// must not overlap an input, and must have the result's type and shape, or the error names it.
  /// Any other is set to a result that shares memory with nothing else. With buffers for all, a
  /// run on shapes seen lately allocates nothing, unless a size depends on data.
  /// If any input is on a device, so are the results that are tensors of numbers.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunMode& mode = {});
  /// Waits for the runs that were left on a stream.
  void wait();

  /// run(), timing each step.
  std::vector<StepReport> profile(std::span<const Value> inputs, std::span<Value> outputs);

  /// Binds inputs of these facts without running or allocating the arena, and whatever the limit.
  /// Throws, naming the node, if the shapes do not fit the model.
  PlanReport plan(std::span<const ir::Fact> inputs) const;

  /// The memory that is held between runs.
  size_t held_bytes() const;
  /// Gives that memory back; the next run takes what it needs.
  void release_memory();

 private:
  class Frame;
  struct Shared;
  std::unique_ptr<Shared> shared_;
  std::unique_ptr<Frame> frame_;
};

}  // namespace ferrule::runtime
