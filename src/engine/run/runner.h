#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/core.h"

namespace ferrule::engine {

/// One caller's inputs, outputs and memory: the inside of a Context, whose contracts it keeps.
class Runner {
 public:
  /// The core must outlive the runner.
  explicit Runner(const Core& core);

  void set_input(std::string_view name, Value value);
  void set_output(std::string_view name, Tensor buffer);
  std::optional<Shape> output_shape(std::string_view name);

  void run(const RunOptions& options = {});
  void enqueue(void* stream);
  void wait();
  /// run(), timing each step. The reports point into this runner's program.
  std::vector<runtime::StepReport> profile();
  /// run(), showing what each step makes.
  void watch(const runtime::Watcher& watcher);

  const Value& output(std::string_view name) const;
  /// Lets go of every input, buffer and result, but keeps the working memory.
  void clear();

  size_t held_bytes() const;
  void release_memory();

 private:
  void check_reachable(const Tensor& tensor, std::string_view role, std::string_view name) const;
  /// Destroys it, unless a caller's CUDA graph uses its memory.
  void drop_executor();
  /// Makes `executor_` one for the inputs that are set.
  void choose_program();
  /// Calls `action` with the executor, `arguments_` being set for it, and explains its errors.
  void with_executor(FunctionRef<void(runtime::Executor&)> action);
  void execute(FunctionRef<void(runtime::Executor&)> action);

  const Core& core_;
  /// One for each input, numbered as by find_input.
  std::vector<Value> inputs_;
  std::vector<Value> buffers_;
  std::vector<Value> results_;
  bool has_results_ = false;

  /// The inputs that `program_` takes, by number, and their values during a run.
  std::vector<size_t> taken_;
  std::vector<Value> arguments_;
  Core::ProgramPtr program_;
  std::unique_ptr<runtime::Executor> executor_;

  /// Whether a run of `executor_` has been captured in a caller's CUDA graph.
  bool is_captured_ = false;
  struct Retired {
    Core::ProgramPtr program;
    std::unique_ptr<runtime::Executor> executor;
  };
  /// Earlier ones of which that is so.
  std::vector<Retired> retired_;
};

}  // namespace ferrule::engine
