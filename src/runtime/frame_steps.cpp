// Runs the steps of a plan whose values have their memory.
#include <algorithm>
#include <array>
#include <utility>

#include "base/data_type.h"
#include "runtime/cache.h"
#include "runtime/frame.h"
#include "runtime/split_call.h"

namespace ferrule::runtime {
namespace {

using Clock = std::chrono::steady_clock;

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

/// Adds the node's name to any error from `action`. The action must not wait for a device, because
/// waiting can raise an earlier node's error.
template <class Action>
void naming_node(const Plan::Entry& entry, const Action& action) {
  try {
    action();
  } catch (const std::exception&) {
    rethrow_with_context(entry.instruction->node->describe());
  }
}

bool share_view(const Plan::Entry& entry) {
  if ((entry.instruction->traits & ops::kView) == 0 || entry.outputs.size() != 1 ||
      entry.has_placed_outputs || entry.dynamic->outputs()[0].type == DataType::Undefined) {
    return false;
  }
  *entry.outputs[0] =
      retained(entry.operands[0]->tensor().reshaped(entry.dynamic->outputs()[0].shape));
  return true;
}

void check_placed(const Tensor& placed, const Shape& shape) {
  require(placed.shape() == shape, "its result is {}, but the other sizes call for {}", shape,
          placed.shape());
}

}  // namespace

class Frame::ElasticMemory final : public ElasticLaunch {
 public:
  ElasticMemory(Frame& frame, const Plan& plan, const Plan::Entry& entry)
      : ElasticLaunch(entry.operands, *frame.shared_.team),
        frame_(frame),
        plan_(plan),
        entry_(entry) {}

  Tensor& output(DataType type, const Shape& shape) override {
    Value& value = *entry_.outputs[0];
    if (entry_.has_placed_outputs) {
      check_placed(value.tensor(), shape);
    } else if (!entry_.graph_output) {
      frame_.shared_.check_room(element_count(shape) * element_size(type));
      value = frame_.new_dynamic(type, shape);
    } else {
      value = graph_output(*entry_.graph_output, type, shape);
    }
    return value.tensor();
  }

  std::byte* scratch(uint64_t bytes) override { return frame_.shared_.take_cache_blocks(bytes); }

 private:
  Tensor graph_output(size_t index, DataType type, const Shape& shape) {
    const Value& buffer = frame_.results_[index];
    if (buffer.is_tensor()) {
      frame_.check_buffer(index, buffer.tensor(), Tensor::view(type, shape, nullptr));
      return buffer.tensor();
    }
    const bool grows = plan_.demand(index) == Demand::Cache &&
                       (entry_.instruction->traits & ops::kAppends) != 0 &&
                       input(ops::kPastInput) != nullptr && frame_.program_.is_cache_output(index);
    return grows ? grown(input(ops::kPastInput), type, shape) : frame_.new_output(type, shape);
  }

  Frame& frame_;
  const Plan& plan_;
  const Plan::Entry& entry_;
};

void Frame::run_entries(Plan& plan) {
  // Only the outermost frame is watched.
  const Watcher* watcher = std::exchange(shared_.mode.watcher, nullptr);
  std::vector<StepReport>* profile = std::exchange(shared_.mode.profile, nullptr);
  if (profile == nullptr) {
    for (size_t i = 0; i < plan.entries.size();) i += run_from(plan, i, nullptr, watcher);
    return;
  }
  // This clock stands still while steps are described, so that an If or Loop is not charged for it.
  const auto now = [&] { return Clock::now() - shared_.describing_time; };
  Clock::time_point paused = Clock::now();
  std::vector<StepReport> steps = plans_.describe(parameters_, plan.demands);
  shared_.describing_time += Clock::now() - paused;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Clock::time_point start = now();
    run_from(plan, i, &steps[i], watcher);
    steps[i].start = start;
    if (!steps[i].is_on_device) steps[i].duration = now() - start;
  }
  paused = Clock::now();
  add_run(*profile, std::move(steps));
  shared_.describing_time += Clock::now() - paused;
}

/// Returns the number of steps that it ran, which is 1 with a report or a watcher.
size_t Frame::run_from(Plan& plan, size_t first, StepReport* report, const Watcher* watcher) {
  shared_.check_not_cancelled();
  const Plan::Entry& entry = plan.entries[first];
  size_t count = 1;
  if (entry.is_on_device()) {
    count = offload_->run_placed(first, report);
  } else if (entry.is_elastic()) {
    run_elastic(plan, entry, report);
  } else if (entry.dynamic && (entry.instruction->traits & ops::kDynamic) != 0) {
    run_control_flow(entry, report);
  } else if (entry.dynamic) {
    bind_and_run(entry, report);
  } else if (entry.side_by_side > 1 && report == nullptr && watcher == nullptr) {
    count = entry.side_by_side;
    run_side_by_side(std::span(plan.entries).subspan(first, count));
  } else {
    fetch_operands(entry);
    naming_node(entry, [&] {
      launch(entry, entry.step.get(), static_cast<std::byte*>(arena_.get()) + entry.scratch_offset);
    });
  }
  show_outputs(plan, entry, watcher);
  if (entry.dynamic || entry.is_elastic()) free_expiring(plan, entry);
  return count;
}

void Frame::run_side_by_side(std::span<const Plan::Entry> entries) {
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

void Frame::show_outputs(const Plan& plan, const Plan::Entry& entry, const Watcher* watcher) {
  for (size_t i = 0; watcher != nullptr && i < entry.outputs.size(); ++i) {
    if (entry.outputs[i] == nullptr) continue;
    const Plan::Slot slot = entry.instruction->outputs[i];
    const bool may_be_on_device = offload_ && is_numbers(*entry.outputs[i]);
    (*watcher)(*program_.variables()[slot],
               may_be_on_device ? offload_->peek(slot) : plan.contiguous(slot));
  }
}

/// Brings the operands to the host. With `for_rule`, brings only those whose content a shape rule
/// may read.
void Frame::fetch_operands(const Plan::Entry& entry, bool for_rule) {
  for (size_t i = 0; offload_ && i < entry.operands.size(); ++i) {
    if (entry.operands[i] == nullptr || !is_numbers(*entry.operands[i])) continue;
    if (for_rule && !may_be_setting(*entry.instruction, i, entry.operands[i]->tensor())) continue;
    offload_->fetch(entry.instruction->operands[i]);
  }
}

void Frame::launch(const Plan::Entry& entry, const Step* step, std::byte* scratch) {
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
  step->run({inputs_, outputs_, scratch, *shared_.team,
             shared_.take_cache_blocks(step->cache_block_bytes)});
}

void Frame::run_control_flow(const Plan::Entry& entry, StepReport* report) {
  fetch_operands(entry);
  body_demands_ = entry.branch_demands;
  body_report_ = report;
  naming_node(entry, [&] { launch(entry, nullptr, nullptr); });
}

void Frame::run_elastic(const Plan& plan, const Plan::Entry& entry, StepReport* report) {
  ElasticMemory memory(*this, plan, entry);
  naming_node(entry, [&] { entry.step->run_elastic(memory); });
  if (report == nullptr) return;
  const Clock::time_point paused = Clock::now();
  describe_operands(*report, *entry.instruction, entry.operands);
  shared_.describing_time += Clock::now() - paused;
}

void Frame::bind_and_run(const Plan::Entry& entry, StepReport* report) {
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
      const auto scratch = has_scratch ? shared_.dynamic_memory.take(step->scratch_bytes) : nullptr;
      launch(entry, step, static_cast<std::byte*>(scratch.get()));
    });
  }
}

void Frame::allocate_dynamic(const Plan::Entry& entry) {
  const Step* step = entry.dynamic->step();
  uint64_t needed = step == nullptr ? 0 : step->scratch_bytes;
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    const auto& [type, shape] = entry.dynamic->outputs()[i];
    if (type == DataType::Undefined) continue;
    if (entry.has_placed_outputs) {
      check_placed(entry.outputs[i]->tensor(), shape);
      continue;
    }
    shared_.check_room(needed += element_count(shape) * element_size(type));
    *entry.outputs[i] = new_dynamic(type, shape);
  }
}

Tensor Frame::new_dynamic(DataType type, const Shape& shape) {
  if (type == DataType::String) return uninitialized(type, shape);
  const std::shared_ptr<void> memory =
      shared_.dynamic_memory.take(element_count(shape) * element_size(type));
  return Tensor::view(type, shape, memory.get(), memory);
}

/// Counts a step's data-dependent results, and frees the values that no later step reads.
void Frame::free_expiring(Plan& plan, const Plan::Entry& entry) {
  size_t alive = dynamic_bytes_;
  if (!entry.has_placed_outputs && !entry.graph_output) {
    for (const Value* output : entry.outputs) alive += output == nullptr ? 0 : bytes_of(*output);
  }
  for (const Plan::Slot slot : entry.expiring) {
    alive -= bytes_of(plan.values[slot]);
    plan.values[slot] = {};
    if (offload_) offload_->release(slot);
  }
  shared_.in_use += alive - std::exchange(dynamic_bytes_, alive);
  naming_node(entry, [&] { shared_.check_room(0); });
}

}  // namespace ferrule::runtime
