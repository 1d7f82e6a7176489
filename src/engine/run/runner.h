#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/core.h"
#include "engine/run/states.h"

namespace ferrule::engine {

/// One caller's inputs, outputs and memory. It implements Context, and keeps Context's contracts.
class Runner {
 public:
  /// The core must outlive the runner.
  explicit Runner(const Core& core);

  void set_input(std::string_view name, Value value);
  void set_output(std::string_view name, Tensor buffer);
  std::optional<Shape> output_shape(std::string_view name);

  void keep_state(std::string_view input, std::string_view output);
  Value state(std::string_view input) const;
  void truncate_state(int64_t length);
  void reset_state();

  void run(const RunOptions& options = {});
  void enqueue(void* stream);
  void wait();
  /// run(), timing each step. The reports point into this runner's program.
  std::vector<runtime::StepReport> profile();
  /// run(), passing each step's results to `watcher`.
  void watch(const runtime::Watcher& watcher);

  const Value& output(std::string_view name) const;
  /// Lets go of every input, buffer, state and result, but keeps the working memory.
  void clear();

  size_t held_bytes() const;
  void release_memory();

 private:
  void check_reachable(const Tensor& tensor, std::string_view role, std::string_view name) const;
  /// Destroys `executor_`, or retires it if a caller's CUDA graph uses its memory.
  void drop_executor();
  /// Makes sure that `executor_` runs the program for the inputs that are set.
  void choose_program();
  /// Sets `arguments_`, calls `action` with the executor, and adds hints to any error.
  void with_executor(FunctionRef<void(runtime::Executor&)> action);
  /// Whether the program can update the input in place, as the past of this output.
  bool continues_in_place(size_t input, size_t output) const;
  /// Sets `demands_`, and throws if they need an input that is not set.
  void choose_demands(const std::optional<std::vector<std::string>>& wanted);
  bool is_needed(size_t input);
  /// Whether the output's buffer is an input too, which the run must not write over.
  bool is_filled_afterwards(size_t output) const;
  void fill_buffers();
  void execute(runtime::RunMode mode, const std::optional<std::vector<std::string>>& wanted = {});

  const Core& core_;
  /// One for each input, numbered as by find_input.
  std::vector<Value> inputs_;
  std::vector<Value> buffers_;
  std::vector<Value> results_;
  bool has_results_ = false;
  States states_;
  /// Of the last run; empty if it wanted every output.
  std::vector<runtime::Demand> demands_;
  struct Needs {
    std::vector<runtime::Demand> outputs;
    runtime::SlotDemands slots;
  };
  /// Of the last run that left an input out, so that another like it allocates nothing.
  std::optional<Needs> needs_;

  /// The inputs that `program_` takes, by number, and their values during a run.
  std::vector<size_t> taken_;
  std::vector<Value> arguments_;
  ProgramPtr program_;
  std::unique_ptr<runtime::Executor> executor_;

  /// Whether a run of `executor_` has been captured in a caller's CUDA graph.
  bool is_captured_ = false;
  struct Retired {
    ProgramPtr program;
    std::unique_ptr<runtime::Executor> executor;
  };
  /// Earlier executors, kept alive because a caller's CUDA graph uses their memory.
  std::vector<Retired> retired_;
};

}  // namespace ferrule::engine
