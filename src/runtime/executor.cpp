#include "runtime/executor.h"

#include <algorithm>
#include <array>
#include <list>

#include "base/data_type.h"
#include "base/tensors.h"
#include "runtime/dynamic_memory.h"
#include "runtime/offload.h"
#include "runtime/output_memory.h"
#include "runtime/plan.h"
#include "runtime/split_call.h"

namespace ferrule::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostPlans = 64;

size_t bytes_of(const Value& value) {
  if (value.is_tensor()) return value.tensor().byte_size();
  return 0;
}

bool is_on_device(const Value& value) { return value.is_tensor() && value.tensor().is_on_device(); }

bool is_numbers(const Value& value) {
  return value.is_tensor() && value.tensor().type() != DataType::String;
}

/// Whether binding a view, or an operator that a device supports, may read this operand's elements.
/// Binding reads settings such as sizes, axes and exponents, but never the data itself.
bool may_be_setting(const Program::Instruction& instruction, size_t operand, const Tensor& tensor) {
  const ir::Node& node = *instruction.node;
  if ((instruction.traits & ops::kElementwise) != 0 || node.is("Elementwise", ops::kFusedDomain)) {
    return operand > 0 && tensor.size() == 1;
  }
  if (operand == 0 || node.is("Concat") || node.op_type.starts_with("Gather")) return false;
  return !is_floating(tensor.type()) || tensor.size() <= ir::Fact::kMostElements;
}

}  // namespace

/// What a program and its subgraphs share.
struct Executor::Shared {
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
  std::vector<StepReport>* profile = nullptr;
  std::vector<bool> is_buffer;  ///< For each output, whether the caller gave its memory.

  void check_not_cancelled() const {
    if (mode.cancel != nullptr && (*mode.cancel)()) {
      fail(ErrorKind::Cancelled, "the run was cancelled");
    }
  }

  std::byte* cache_blocks_for(const Step& step) {
    if (step.cache_block_bytes > cache_block_bytes) {
      cache_block_bytes = 0;
      cache_blocks.reset();
      cache_blocks = allocate_lasting(step.cache_block_bytes);
      cache_block_bytes = step.cache_block_bytes;
    }
    return static_cast<std::byte*>(cache_blocks.get());
  }

  bool is_memory_free() const { return limit == SIZE_MAX; }

  void check_room(size_t more) const {
    if (more > limit || in_use > limit - more) {
      fail(ErrorKind::Limit,
           "this run needs a workspace of at least {} bytes, but the limit is {}. Raise the "
           "workspace limit, or use smaller inputs",
           in_use + more, limit);
    }
  }
};

/// The plans and the arena of one program or subgraph.
class Executor::Frame final : public ops::BodyRunner {
 public:
  Frame(const Program& program, Shared& shared)
      : program_(program), shared_(shared), offload_(program.backend().make_offload(shared.pool)) {}

  void wait() {
    if (offload_) offload_->wait();
  }

  const Program& program() const { return program_; }

  /// An output that is not a caller's buffer owns a reference to its memory, but other values may
  /// share that memory.
  void run(std::span<const Value> inputs, std::span<const Value* const> captures,
           std::span<Value> outputs) {
    shared_.check_not_cancelled();  // A loop's body may have no steps.
    Plan& plan = plan_for(inputs, captures);
    try {
      attach(plan, outputs);
      if (offload_) {
        // Only the outermost frame may be left on a stream: the host needs a subgraph's results.
        offload_->begin(plan, parameters_,
                        {.stream = std::exchange(shared_.mode.stream, {}),
                         .checked_steps = shared_.mode.checked_steps,
                         .watcher = shared_.mode.watcher});
      }
      run_entries(plan);
      collect(plan, outputs);
      if (offload_) offload_->finish();
    } catch (...) {
      detach(plan);
      throw;
    }
    detach(plan);
  }

  std::vector<Value> run_body(const ir::Graph& body, std::span<const Value> inputs,
                              std::span<const Value* const> captures) override {
    std::unique_ptr<Frame>& frame = bodies_[&body];
    if (!frame) frame = std::make_unique<Frame>(program_.body(body), shared_);
    std::vector<Value> outputs(body.outputs().size());
    frame->run(inputs, captures, outputs);
    return outputs;
  }

  /// The cached plan for these parameters, or else a new one.
  Plan& plan_for(std::span<const Value> inputs, std::span<const Value* const> captures) {
    parameters_.clear();
    for (const Value& input : inputs) parameters_.push_back(&input);
    parameters_.insert(parameters_.end(), captures.begin(), captures.end());
    const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const Plan& plan) {
      return !plan.is_too_large && plan.accepts(parameters_);
    });
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      plans_.emplace_front(program_, parameter_facts(), shared_.pool.size(), nullptr,
                           shared_.is_memory_free());
      if (plans_.size() > kMostPlans) drop_oldest_plan();
    }
    return plans_.front();
  }

 private:
  /// Skips any plan that the Offload still refers to, as it does when a caller's CUDA graph uses
  /// the plan.
  void drop_oldest_plan() {
    for (auto plan = std::prev(plans_.end()); plan != plans_.begin(); --plan) {
      if (plan->offloaded.use_count() > 1) continue;
      plans_.erase(plan);
      return;
    }
  }

  std::vector<ir::Fact> parameter_facts() const {
    std::vector<ir::Fact> facts;
    facts.reserve(parameters_.size());
    for (const Value* parameter : parameters_) facts.push_back(ir::Fact::of(*parameter));
    return facts;
  }

  void grow_arena(const Plan& plan) {
    const uint64_t bytes = plan.arena_bytes;
    if (arena_ && bytes <= arena_bytes_) return;
    shared_.in_use -= std::exchange(arena_bytes_, 0);
    arena_.reset();
    shared_.check_room(bytes);
    try {
      arena_ = allocate_lasting(bytes);
    } catch (const Error& error) {
      blame_largest(error, plan);
    }
    arena_bytes_ = bytes;
    shared_.in_use += bytes;
  }

  /// Memory runs out before any step runs, so the node with the largest result takes the blame.
  [[noreturn]] static void blame_largest(const Error& error, const Plan& plan) {
    const ir::Node* node = nullptr;
    const Value* largest = nullptr;
    for (const Plan::Entry& entry : plan.entries) {
      for (const Value* output : entry.outputs) {
        if (output == nullptr || bytes_of(*output) <= (node == nullptr ? 0 : bytes_of(*largest))) {
          continue;
        }
        node = entry.instruction->node;
        largest = output;
      }
    }
    if (node == nullptr) throw Error(error);
    fail(error.kind(), "{}. The largest tensor is {} {}, from {}. Use smaller inputs", error.what(),
         largest->tensor().type(), largest->tensor().shape(), node->describe());
  }

  void check_buffer(size_t output, const Tensor& buffer, const Value& result) const {
    const std::string& name = program_.graph().outputs()[output]->name();
    require(result.is_tensor(), "output \"{}\" is not a tensor, so it cannot be given a buffer",
            name);
    const Tensor& tensor = result.tensor();
    require(buffer.type() == tensor.type() && buffer.shape() == tensor.shape(),
            "the buffer for output \"{}\" is {} {}, but the result is {} {}", name, buffer.type(),
            buffer.shape(), tensor.type(), tensor.shape());
  }

  /// Points the plan's values at this run's memory.
  void attach(Plan& plan, std::span<Value> outputs) {
    const auto point = [&](const Plan::Place& place, const void* memory) {
      TensorAccess::repoint(plan.values[place.slot].tensor(), const_cast<void*>(memory));
    };
    grow_arena(plan);
    if (plan.arena != arena_.get()) {
      plan.arena = static_cast<const std::byte*>(arena_.get());
      for (const Plan::Place& place : plan.in_arena) point(place, plan.arena + place.where);
    }
    mirrors_.reset();
    gives_on_device_ = false;
    for (size_t i = 0; i < parameters_.size(); ++i) {
      gives_on_device_ |= is_on_device(*parameters_[i]);
      plan.values[i] = on_host(*parameters_[i]);
    }
    gives_on_device_ = gives_on_device_ && !program_.backend().has_opaque_memory();
    for (const Plan::Place& place : plan.in_parameter) {
      point(place, plan.values[place.where].tensor().raw_data());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!plan.written_in_place[i]) continue;
      const Value& result = plan.values[program_.outputs()[i]];
      if (outputs[i].is_tensor()) {
        check_buffer(i, outputs[i].tensor(), result);
        continue;
      }
      try {
        outputs[i] = new_output(result.tensor());
      } catch (const Error& error) {
        blame_largest(error, plan);
      }
    }
    for (const Plan::Place& place : plan.in_output) {
      point(place, outputs[place.where].tensor().raw_data());
    }
    if (offload_) mirror_outputs(plan, outputs);
  }

  /// Returns the value, or for a device tensor a host tensor of the same type and shape. Its pages
  /// stay untouched until the data is fetched.
  Value on_host(const Value& value) {
    if (!is_on_device(value)) return value;
    const Tensor& tensor = value.tensor();
    return Tensor::view(tensor.type(), tensor.shape(), mirrors_.take(tensor.byte_size()));
  }

  void mirror_outputs(Plan& plan, std::span<const Value> outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!plan.written_in_place[i] || !is_on_device(outputs[i])) continue;
      void* memory = mirrors_.take(outputs[i].tensor().byte_size());
      for (const Plan::Place& place : plan.in_output) {
        if (place.where == i) TensorAccess::repoint(plan.values[place.slot].tensor(), memory);
      }
    }
  }

  Tensor new_output(const Tensor& like) {
    if (gives_on_device_) return offload_->allocate(like.type(), like.shape());
    if (like.type() == DataType::String) return uninitialized(like.type(), like.shape());
    const std::shared_ptr<void> memory =
        shared_.output_memory.take(like.size() * uint64_t{element_size(like.type())});
    return Tensor::view(like.type(), like.shape(), memory.get(), memory);
  }

  void collect(const Plan& plan, std::span<Value> outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Plan::Slot slot = program_.outputs()[i];
      const Value& result = plan.values[slot];
      if (offload_ && is_numbers(result)) {
        if (!outputs[i].is_tensor()) outputs[i] = new_output(result.tensor());
        check_buffer(i, outputs[i].tensor(), result);
        offload_->deliver(slot, outputs[i].tensor());
        continue;
      }
      if (plan.written_in_place[i]) continue;
      if (outputs[i].is_tensor()) {
        check_buffer(i, outputs[i].tensor(), result);
        copy_elements(result.tensor(), 0, outputs[i].tensor(), 0, result.tensor().size());
      } else {
        outputs[i] = retained(result);
      }
    }
  }

  void detach(Plan& plan) {
    if (offload_) offload_->end();
    for (size_t i = 0; i < parameters_.size(); ++i) plan.values[i] = {};
    for (const Plan::Slot slot : plan.dynamic_slots) plan.values[slot] = {};
    shared_.in_use -= std::exchange(dynamic_bytes_, 0);
  }

  void run_entries(Plan& plan) {
    // Only the outermost frame is profiled: a subgraph's time is its node's.
    std::vector<StepReport>* profile = std::exchange(shared_.profile, nullptr);
    const Watcher* watcher = std::exchange(shared_.mode.watcher, nullptr);
    if (profile != nullptr) {
      PlanReport report;
      const Plan described(program_, parameter_facts(), shared_.pool.size(), &report,
                           shared_.is_memory_free());
      *profile = std::move(report.steps);
    }
    for (size_t i = 0; i < plan.entries.size();) {
      shared_.check_not_cancelled();
      const Plan::Entry& entry = plan.entries[i];
      StepReport* report = profile == nullptr ? nullptr : &(*profile)[i];
      const Clock::time_point start = report == nullptr ? Clock::time_point() : Clock::now();
      if (entry.is_on_device()) {
        i += offload_->run_placed(i, report);
        show_outputs(plan, entry, watcher);
      } else if (entry.dynamic) {
        run_dynamic(plan, entry, report, watcher);
        ++i;
      } else if (entry.side_by_side > 1 && report == nullptr && watcher == nullptr) {
        run_side_by_side(std::span(plan.entries).subspan(i, entry.side_by_side));
        i += entry.side_by_side;
      } else {
        fetch_operands(entry);
        naming_node(entry, [&] {
          launch(entry, entry.step.get(),
                 static_cast<std::byte*>(arena_.get()) + entry.scratch_offset);
        });
        show_outputs(plan, entry, watcher);
        ++i;
      }
      if (report == nullptr) continue;
      report->start = start;
      if (!report->is_on_device) report->duration = Clock::now() - start;
    }
  }

  void run_side_by_side(std::span<const Plan::Entry> entries) {
    shared_.team->for_each(std::ssize(entries), [&](int64_t index, int) {
      const Plan::Entry& entry = entries[index];
      const auto data_of = [](auto* value) {
        return value == nullptr ? nullptr : value->tensor().raw_data();
      };
      std::array<const void*, Plan::kMostBranchValues> inputs{};
      std::array<void*, Plan::kMostBranchValues> outputs{};
      std::ranges::transform(entry.operands, inputs.begin(), data_of);
      std::ranges::transform(entry.outputs, outputs.begin(), data_of);
      Team alone;
      naming_node(entry, [&] {
        entry.step->run({std::span(inputs).first(entry.operands.size()),
                         std::span(outputs).first(entry.outputs.size()),
                         static_cast<std::byte*>(arena_.get()) + entry.scratch_offset, alone});
      });
    });
  }

  void show_outputs(const Plan& plan, const Plan::Entry& entry, const Watcher* watcher) {
    for (size_t i = 0; watcher != nullptr && i < entry.outputs.size(); ++i) {
      if (entry.outputs[i] == nullptr) continue;
      const Plan::Slot slot = entry.instruction->outputs[i];
      const bool may_be_on_device = offload_ && is_numbers(*entry.outputs[i]);
      (*watcher)(*program_.variables()[slot],
                 may_be_on_device ? offload_->peek(slot) : plan.contiguous(slot));
    }
  }

  /// Adds the node's name to any error from `action`. The action must not wait for a device,
  /// because waiting can raise an earlier node's error.
  template <class Action>
  static void naming_node(const Plan::Entry& entry, const Action& action) {
    try {
      action();
    } catch (const std::exception&) {
      rethrow_with_context(entry.instruction->node->describe());
    }
  }

  /// Brings the operands to the host. With `for_rule`, brings only those whose content a shape rule
  /// may read.
  void fetch_operands(const Plan::Entry& entry, bool for_rule = false) {
    for (size_t i = 0; offload_ && i < entry.operands.size(); ++i) {
      if (entry.operands[i] == nullptr || !is_numbers(*entry.operands[i])) continue;
      if (for_rule && !may_be_setting(*entry.instruction, i, entry.operands[i]->tensor())) continue;
      offload_->fetch(entry.instruction->operands[i]);
    }
  }

  void launch(const Plan::Entry& entry, const Step* step, std::byte* scratch) {
    if (step == nullptr) {
      if (run_in_slices(*entry.instruction, entry.operands, entry.outputs, slice_scratch_,
                        *shared_.team)) {
        return;
      }
      ops::Call(*entry.instruction->node, entry.operands, entry.outputs, scratch_, this)
          .apply(*entry.instruction->op);
      return;
    }
    inputs_.clear();
    outputs_.clear();
    for (const Value* value : entry.operands) {
      inputs_.push_back(value == nullptr ? nullptr : value->tensor().raw_data());
    }
    for (Value* value : entry.outputs) {
      outputs_.push_back(value == nullptr ? nullptr : value->tensor().raw_data());
    }
    step->run({inputs_, outputs_, scratch, *shared_.team, shared_.cache_blocks_for(*step)});
  }

  void run_dynamic(Plan& plan, const Plan::Entry& entry, StepReport* report,
                   const Watcher* watcher) {
    if ((entry.instruction->traits & ops::kDynamic) != 0) {
      fetch_operands(entry);
      naming_node(entry, [&] { launch(entry, nullptr, nullptr); });
    } else {
      bind_and_run(entry, report);
    }
    show_outputs(plan, entry, watcher);
    size_t alive = dynamic_bytes_;
    for (const Value* output : entry.outputs) alive += output == nullptr ? 0 : bytes_of(*output);
    for (const Plan::Slot slot : entry.expiring) {
      alive -= bytes_of(plan.values[slot]);
      plan.values[slot] = {};
      if (offload_) offload_->release(slot);
    }
    shared_.in_use += alive - std::exchange(dynamic_bytes_, alive);
    naming_node(entry, [&] { shared_.check_room(0); });
  }

  void bind_and_run(const Plan::Entry& entry, StepReport* report) {
    const Program::Instruction& instruction = *entry.instruction;
    const bool moves_nothing = (instruction.traits & (ops::kView | ops::kShapeOnly)) != 0;
    residences_.clear();
    if (offload_) {
      fetch_operands(entry, /*for_rule=*/moves_nothing || offload_->may_run(*instruction.node));
      for (const Plan::Slot slot : instruction.operands) {
        residences_.push_back(slot == Program::kNoSlot ? Residence() : offload_->residence(slot));
      }
    }
    bool is_view = false;
    naming_node(entry, [&] {
      entry.dynamic->update(instruction, entry.operands, program_.backend(), shared_.pool.size(),
                            residences_, report);
      is_view = share_view(entry);
      if (!is_view) allocate_dynamic(entry);
    });
    const Step* step = entry.dynamic->step();
    if (is_view) {
      if (report != nullptr) report->kernel = "view";
      if (offload_) offload_->share(instruction.operands[0], instruction.outputs[0]);
    } else if (step != nullptr && step->is_on_device) {
      offload_->run_dynamic(entry, report);
    } else {
      const bool gives_nothing = std::ranges::all_of(entry.outputs, [](const Value* output) {
        return output == nullptr || (output->is_tensor() && output->tensor().size() == 0);
      });
      if ((instruction.traits & ops::kShapeOnly) == 0 && !gives_nothing) fetch_operands(entry);
      naming_node(entry, [&] {
        const bool has_scratch = step != nullptr && step->scratch_bytes > 0;
        const auto scratch =
            has_scratch ? shared_.dynamic_memory.take(step->scratch_bytes) : nullptr;
        launch(entry, step, static_cast<std::byte*>(scratch.get()));
      });
    }
  }

  static bool share_view(const Plan::Entry& entry) {
    if ((entry.instruction->traits & ops::kView) == 0 || entry.outputs.size() != 1 ||
        entry.dynamic->outputs()[0].type == DataType::Undefined) {
      return false;
    }
    *entry.outputs[0] =
        retained(entry.operands[0]->tensor().reshaped(entry.dynamic->outputs()[0].shape));
    return true;
  }

  void allocate_dynamic(const Plan::Entry& entry) {
    const Step* step = entry.dynamic->step();
    uint64_t needed = step == nullptr ? 0 : step->scratch_bytes;
    for (size_t i = 0; i < entry.outputs.size(); ++i) {
      const auto& [type, shape] = entry.dynamic->outputs()[i];
      if (type == DataType::Undefined) continue;
      const uint64_t bytes = element_count(shape) * element_size(type);
      shared_.check_room(needed += bytes);
      if (type == DataType::String) {
        *entry.outputs[i] = uninitialized(type, shape);
      } else {
        const std::shared_ptr<void> memory = shared_.dynamic_memory.take(bytes);
        *entry.outputs[i] = Tensor::view(type, shape, memory.get(), memory);
      }
    }
  }

  const Program& program_;
  Shared& shared_;
  std::list<Plan> plans_;  ///< The most recently used first.
  std::shared_ptr<void> arena_;
  uint64_t arena_bytes_ = 0;
  uint64_t dynamic_bytes_ = 0;
  Scratch scratch_;
  Scratch mirrors_;
  bool gives_on_device_ = false;
  std::vector<Scratch> slice_scratch_;
  std::unordered_map<const ir::Graph*, std::unique_ptr<Frame>> bodies_;
  // Kept between runs for their capacity.
  std::vector<const Value*> parameters_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Residence> residences_;
  /// Declared last, so that its destructor waits for the device before the other members are
  /// destroyed.
  std::shared_ptr<Offload> offload_;
};

Executor::Executor(const Program& program, ThreadPool& pool, size_t workspace_limit)
    : shared_(std::make_unique<Shared>(Shared{pool, workspace_limit})),
      frame_(std::make_unique<Frame>(program, *shared_)) {}

Executor::~Executor() = default;

void Executor::run(std::span<const Value> inputs, std::span<Value> outputs, const RunMode& mode) {
  require(outputs.size() == frame_->program().outputs().size(),
          "the graph has {} outputs, but there is room for {}", frame_->program().outputs().size(),
          outputs.size());
  shared_->is_buffer.clear();
  for (const Value& output : outputs) shared_->is_buffer.push_back(output.is_tensor());
  Team team(shared_->pool);
  shared_->team = &team;
  shared_->mode = mode;
  try {
    frame_->run(inputs, {}, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (shared_->is_buffer[i] || is_on_device(outputs[i])) continue;
      if (!outputs[i].is_tensor() || TensorAccess::owner(outputs[i].tensor()).use_count() > 1) {
        outputs[i] = deep_copy(outputs[i]);
      }
    }
  } catch (...) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!shared_->is_buffer[i]) outputs[i] = {};
    }
    throw;
  }
  shared_->dynamic_memory.trim();
  shared_->output_memory.finish_run();
}

void Executor::wait() { frame_->wait(); }

std::vector<StepReport> Executor::profile(std::span<const Value> inputs, std::span<Value> outputs) {
  std::vector<StepReport> steps;
  shared_->profile = &steps;
  try {
    run(inputs, outputs);
  } catch (...) {
    shared_->profile = nullptr;
    throw;
  }
  return steps;
}

PlanReport Executor::plan(std::span<const ir::Fact> inputs) const {
  PlanReport report;
  const Plan plan(frame_->program(), inputs, shared_->pool.size(), &report,
                  shared_->is_memory_free());
  return report;
}

std::optional<Shape> Executor::output_shape(std::span<const Value> inputs, size_t output) {
  const auto infer = [&] {
    std::vector<ir::Fact> facts;
    for (const Value& input : inputs) facts.push_back(ir::Fact::of(input));
    std::vector<std::optional<Shape>> shapes;
    for (const ir::Fact& fact : plan(facts).outputs)
      shapes.push_back(fact.is_concrete() ? std::optional(fact.sizes()) : std::nullopt);
    return shapes;
  };
  // One cached plan serves strings and sequences of every shape, so it cannot answer for these.
  if (!std::ranges::all_of(inputs, is_numbers)) return infer()[output];
  Plan& cached = frame_->plan_for(inputs, {});
  if (!cached.output_shapes[output] && !cached.has_all_output_shapes) {
    cached.output_shapes = infer();
    cached.has_all_output_shapes = true;
  }
  return cached.output_shapes[output];
}

size_t Executor::held_bytes() const {
  return shared_->in_use + shared_->dynamic_memory.held_bytes() +
         shared_->output_memory.held_bytes() + shared_->cache_block_bytes;
}

void Executor::release_memory() {
  frame_ = std::make_unique<Frame>(frame_->program(), *shared_);
  shared_->in_use = 0;
  shared_->dynamic_memory.clear();
  shared_->output_memory.clear();
  shared_->cache_blocks.reset();
  shared_->cache_block_bytes = 0;
}

}  // namespace ferrule::runtime
