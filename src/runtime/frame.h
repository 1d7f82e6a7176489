// The inside of an Executor: a frame for its program, and one for each subgraph.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/dynamic_memory.h"
#include "runtime/executor.h"
#include "runtime/offload.h"
#include "runtime/output_memory.h"
#include "runtime/plan_cache.h"

namespace ferrule::runtime {

/// What the frames of one executor share.
struct Workspace {
  ThreadPool& pool;
  size_t limit;
  /// The bytes of the arenas and of the live data-dependent tensors.
  size_t in_use = 0;
  DynamicMemory dynamic_memory;
  OutputMemory output_memory;
  /// As large as any step so far has needed.
  std::shared_ptr<void> cache_blocks;
  uint64_t cache_block_bytes = 0;
  // For the length of a run.
  Team* team = nullptr;
  RunMode mode;
  std::chrono::steady_clock::duration describing_time{};

  void check_not_cancelled() const;
  std::byte* take_cache_blocks(uint64_t bytes);
  bool is_memory_free() const { return limit == SIZE_MAX; }
  void check_room(size_t more) const;
};

inline bool is_on_device(const Value& value) {
  return value.is_tensor() && value.tensor().is_on_device();
}

inline bool is_numbers(const Value& value) {
  return value.is_tensor() && value.tensor().type() != DataType::String;
}

inline size_t bytes_of(const Value& value) {
  return value.is_tensor() ? value.tensor().byte_size() : 0;
}

/// The plans and the arena of one program or subgraph. frame.cpp gives a run its memory, and
/// frame_steps.cpp runs the steps.
class Frame final : public ops::BodyRunner {
 public:
  Frame(const Program& program, Workspace& shared);

  const Program& program() const { return program_; }
  void wait();

  /// An output that is not a caller's buffer owns a reference to its memory, but other values may
  /// share that memory.
  void run(std::span<const Value> inputs, std::span<const Value* const> captures,
           std::span<Value> outputs, std::span<const Demand> demands);
  std::vector<Value> run_body(const ir::Graph& body, std::span<const Value> inputs,
                              std::span<const Value* const> captures) override;

  Plan& plan_for(std::span<const Value> inputs, std::span<const Value* const> captures,
                 std::span<const Demand> demands);

 private:
  class ElasticMemory;

  void grow_arena(const Plan& plan);
  void check_buffer(size_t output, const Tensor& buffer, const Value& result) const;
  void attach(Plan& plan);
  Value on_host(const Value& value);
  void mirror_outputs(Plan& plan);
  Tensor new_output(DataType type, const Shape& shape);
  void collect(const Plan& plan);
  void detach(Plan& plan);

  void run_entries(Plan& plan);
  size_t run_from(Plan& plan, size_t first, StepReport* report, const Watcher* watcher);
  void run_side_by_side(std::span<const Plan::Entry> entries);
  void show_outputs(const Plan& plan, const Plan::Entry& entry, const Watcher* watcher);
  void fetch_operands(const Plan::Entry& entry, bool for_rule = false);
  void launch(const Plan::Entry& entry, const Step* step, std::byte* scratch);
  void run_control_flow(const Plan::Entry& entry, StepReport* report);
  void run_elastic(const Plan& plan, const Plan::Entry& entry, StepReport* report);
  void bind_and_run(const Plan::Entry& entry, StepReport* report);
  void allocate_dynamic(const Plan::Entry& entry);
  Tensor new_dynamic(DataType type, const Shape& shape);
  void free_expiring(Plan& plan, const Plan::Entry& entry);

  const Program& program_;
  Workspace& shared_;
  PlanCache plans_;
  std::shared_ptr<void> arena_;
  uint64_t arena_bytes_ = 0;
  uint64_t dynamic_bytes_ = 0;
  Scratch scratch_;
  Scratch mirrors_;
  std::vector<Scratch> slice_scratch_;
  std::unordered_map<const ir::Graph*, std::unique_ptr<Frame>> bodies_;
  // For the length of a run.
  std::span<Value> results_;
  bool gives_on_device_ = false;
  // For the length of a step with subgraphs.
  std::span<const Demand> body_demands_;
  StepReport* body_report_ = nullptr;
  // Kept between runs for their capacity.
  std::vector<const Value*> parameters_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Residence> residences_;
  /// Declared last, so that its destructor waits for the device before the other members are
  /// destroyed.
  std::shared_ptr<Offload> offload_;
};

}  // namespace ferrule::runtime
