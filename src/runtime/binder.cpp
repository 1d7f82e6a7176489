#include "runtime/binder.h"

#include <algorithm>
#include <cmath>

#include "base/memory_limit.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "runtime/plan_memory.h"

namespace ferrule::runtime {
namespace {

using ir::Fact;
using Instruction = Program::Instruction;
using Slot = Program::Slot;
constexpr Slot kNoSlot = Program::kNoSlot;

/// Results of up to this many elements are folded when the plan is made, and kept with it.
constexpr int64_t kMostFolded = 4096;

/// With fewer threads, a small step is better off in the cache that its operands are in.
constexpr int kThreadsForBranches = 4;
/// In microseconds: about what a step costs however many threads share it.
constexpr double kLeastStepTime = 3;

bool is_placeable(const Fact& fact) { return fact.is_concrete() && fact.type != DataType::String; }

int64_t row_length(const Fact& fact) {
  const Shape shape = fact.sizes();
  return shape.empty() ? 1 : shape.back();
}

/// Stands for a copy whose data is already in place.
class IdleStep final : public Step {
 public:
  IdleStep() { kernel = "view"; }
  void run(const Launch& /*launch*/) const override {}
};

}  // namespace

/// Fills in a Plan.
class Binder {
 public:
  Binder(Plan& plan, const Program& program, int threads, PlanReport* report)
      : plan_(plan),
        program_(program),
        threads_(threads),
        report_(report),
        demands_(program, plan.demands),
        slots_(program.variables().size()) {
    plan_.values.resize(slots_.size());
  }

  void bind(std::span<const Fact> parameters, bool is_memory_free) {
    bind_parameters(parameters);
    for (const Instruction& instruction : program_.instructions()) {
      if (!demands_.needs(instruction)) continue;
      try {
        bind_instruction(instruction);
      } catch (const std::exception&) {
        rethrow_with_context(instruction.node->describe());
      }
    }
    bind_outputs();
    group_branches();
    lay_out(is_memory_free);
    if (program_.backend().has_device()) list_sources();
  }

 private:
  struct SlotState {
    Fact fact;
    bool is_data_dependent = false;
    size_t buffer = kNowhere;
    size_t last_step = kNowhere;
    Residence residence;
  };

  size_t now() const { return plan_.entries.size(); }

  void bind_parameters(std::span<const Fact> parameters) {
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      SlotState& state = slots_[slot];
      if (slot >= parameters.size()) {
        const ir::ConstantPtr& constant = program_.variables()[slot]->initializer;
        if (constant) state.fact = Fact::of(constant);
        continue;
      }
      state.fact = parameters[slot].without_content();
      state.is_data_dependent = !is_placeable(state.fact);
      plan_.signatures_.emplace_back();
      if (state.fact.shape && state.fact.type != DataType::String) {
        Plan::Signature& signature =
            plan_.signatures_.back().emplace(Plan::Signature{state.fact.type});
        for (const ir::Dim& size : *state.fact.shape) {
          signature.shape.push_back(size.is_constant() ? size.value() : Plan::Signature::kFree);
        }
        plan_.has_free_sizes |= state.is_data_dependent;
      }
      if (state.is_data_dependent) continue;
      state.buffer = buffers_.size();
      buffers_.push_back({.parameter = slot, .origin = static_cast<Slot>(slot)});
    }
  }

  void bind_instruction(const Instruction& instruction) {
    std::vector<const Fact*> operands;
    operands.reserve(instruction.operands.size());
    bool dynamic = (instruction.traits & ops::kDynamic) != 0;
    // Only standard operators are folded: a back end's own may have no reference kernel.
    bool constant = (instruction.traits & ops::kRandom) == 0 && instruction.node->domain.empty();
    for (const Slot slot : instruction.operands) {
      operands.push_back(slot == kNoSlot ? nullptr : &slots_[slot].fact);
      if (slot == kNoSlot) continue;
      dynamic |= slots_[slot].is_data_dependent;
      constant &= slots_[slot].fact.constant != nullptr;
    }
    ops::Inference rule(*instruction.node, std::move(operands));
    if (instruction.is_elastic()) return add_elastic_step(instruction, rule);
    const bool follows_symbols = plan_.has_free_sizes && (instruction.traits & ops::kDynamic) == 0;
    if (dynamic && !follows_symbols) {
      // The rule must not give a report any facts that a run's plan lacks.
      if (report_ != nullptr && !plan_.has_free_sizes) rule.apply(*instruction.op);
      add_dynamic_step(instruction, rule);
      return;
    }
    rule.apply(*instruction.op);

    bool given = true;
    bool small = true;
    for (size_t i = 0; i < rule.output_count(); ++i) {
      if (!rule.wants(i)) continue;
      const Fact& fact = rule.output(i);
      given &= fact.constant != nullptr;
      dynamic |= !is_placeable(fact);
      small = small && !dynamic && element_count(fact.sizes()) <= kMostFolded;
    }
    // If the rule asked for content that is not known yet, the step must be bound at run time so
    // that the content is checked, even if no size depends on it.
    for (size_t i = 0; i < rule.input_count(); ++i) dynamic |= rule.was_read(i);
    const bool view = (instruction.traits & ops::kView) != 0 && rule.wants(0) && rule.has(0);
    if (given) {
      keep_facts(instruction, rule);
    } else if (dynamic) {
      add_dynamic_step(instruction, rule);
    } else if (view && rule.output_count() == 1) {
      add_view(instruction, rule);
    } else if (constant && small) {
      fold(instruction, rule);
    } else {
      add_step(instruction, rule);
    }
  }

  void keep_facts(const Instruction& instruction, ops::Inference& rule) {
    for (size_t i = 0; i < rule.output_count(); ++i) {
      if (rule.wants(i)) slots_[instruction.outputs[i]].fact = rule.output(i);
    }
  }

  void add_view(const Instruction& instruction, ops::Inference& rule) {
    const SlotState& source = slots_[instruction.operands[0]];
    SlotState& view = slots_[instruction.outputs[0]];
    view.fact = rule.output(0);
    view.buffer = source.buffer;
    view.residence = source.residence;
    if (view.buffer != kNowhere)
      buffers_[view.buffer].has_rows &= row_length(view.fact) == row_length(source.fact);
    require(view.fact.type == source.fact.type &&
                element_count(view.fact.sizes()) == element_count(source.fact.sizes()),
            "cannot make {} from {}", view.fact, source.fact);
    if (source.fact.constant) {
      view.fact.constant =
          ir::make_constant(source.fact.constant->tensor().reshaped(view.fact.sizes()));
    }
  }

  /// The value of a slot, with a constant loaded on first use. A report leaves weights untouched.
  Value* value_of(Slot slot, bool needs_content) {
    if (slot == kNoSlot) return nullptr;
    Value& value = plan_.values[slot];
    const ir::ConstantPtr& constant = slots_[slot].fact.constant;
    if (constant && needs_content && !value.is_tensor()) value = constant->tensor();
    return &value;
  }

  Plan::Entry make_entry(const Instruction& instruction, bool needs_content) {
    Plan::Entry entry{&instruction};
    for (const Slot slot : instruction.operands) {
      entry.operands.push_back(value_of(slot, needs_content));
    }
    for (const Slot slot : instruction.outputs) entry.outputs.push_back(value_of(slot, false));
    return entry;
  }

  void fold(const Instruction& instruction, ops::Inference& rule) {
    const Plan::Entry entry = make_entry(instruction, true);
    for (size_t i = 0; i < rule.output_count(); ++i) {
      if (!rule.wants(i)) continue;
      *entry.outputs[i] = uninitialized(rule.output(i).type, rule.output(i).sizes());
    }
    ops::Call(*instruction.node, entry.operands, entry.outputs, scratch_, nullptr)
        .apply(*instruction.op);
    for (size_t i = 0; i < rule.output_count(); ++i) {
      if (!rule.wants(i)) continue;
      slots_[instruction.outputs[i]].fact = Fact::of(ir::make_constant(entry.outputs[i]->tensor()));
    }
  }

  /// A rough time on one thread in microseconds, or infinity if the step cannot run beside others.
  double branch_time(const Plan::Entry& entry, ops::Inference& rule) const {
    if (threads_ < kThreadsForBranches || program_.backend().has_device() || !entry.step ||
        entry.is_elastic() || entry.step->cache_block_bytes > 0 ||
        std::max(entry.operands.size(), entry.outputs.size()) > Plan::kMostBranchValues) {
      return INFINITY;
    }
    constexpr double kFlopsPerMicrosecond = 1e5;
    constexpr double kElementsPerMicrosecond = 5e3;
    double elements = 0;
    for (const auto* slots : {&entry.instruction->operands, &entry.instruction->outputs}) {
      for (const Slot slot : *slots) {
        if (slot != kNoSlot)
          elements += static_cast<double>(element_count(slots_[slot].fact.sizes()));
      }
    }
    return entry.instruction->op->flops(rule) / kFlopsPerMicrosecond +
           elements / kElementsPerMicrosecond;
  }

  void add_entry(Plan::Entry entry, ops::Inference& rule) {
    for (const Slot slot : entry.instruction->operands) {
      if (slot == kNoSlot) continue;
      slots_[slot].last_step = now();
      if (slots_[slot].buffer == kNowhere) continue;
      Buffer& buffer = buffers_[slots_[slot].buffer];
      buffer.life.last = now();
      if (!entry.is_on_device()) buffer.device_bytes.reset();
    }
    if (report_ != nullptr) {
      report_->steps.push_back(describe_step(*entry.instruction, rule, program_.backend(),
                                             entry.step.get(), entry.dynamic != nullptr));
    }
    branch_times_.push_back(branch_time(entry, rule));
    plan_.entries.push_back(std::move(entry));
  }

  void add_dynamic_step(const Instruction& instruction, ops::Inference& rule) {
    Plan::Entry entry = make_entry(instruction, report_ == nullptr);
    entry.dynamic = std::make_unique<DynamicBinding>();
    if (instruction.node->is("If")) entry.branch_demands = demands_.of_outputs(instruction);
    add_unbound_entry(std::move(entry), rule, plan_.has_free_sizes);
  }

  void add_elastic_step(const Instruction& instruction, ops::Inference& rule) {
    Plan::Entry entry = make_entry(instruction, report_ == nullptr);
    entry.step = program_.backend().bind({*instruction.node, *instruction.op, rule, threads_});
    const Slot result = instruction.outputs[0];
    for (size_t i = 0; i < program_.outputs().size(); ++i) {
      if (program_.outputs()[i] == result && plan_.demand(i) != Demand::None)
        entry.graph_output = i;
    }
    const bool has_facts =
        plan_.has_free_sizes || std::ranges::none_of(instruction.operands, [&](Slot slot) {
          return slot != kNoSlot && slots_[slot].is_data_dependent;
        });
    if (has_facts || report_ != nullptr) rule.apply(*instruction.op);
    add_unbound_entry(std::move(entry), rule, has_facts && demands_.of(result) != Demand::Cache);
  }

  /// Adds a dynamic or elastic step. With `may_place`, its outputs are placed if the rule found all
  /// their shapes.
  void add_unbound_entry(Plan::Entry entry, ops::Inference& rule, bool may_place) {
    const Instruction& instruction = *entry.instruction;
    entry.has_placed_outputs = may_place;
    for (size_t i = 0; i < rule.output_count(); ++i) {
      entry.has_placed_outputs &= !rule.wants(i) || is_placeable(rule.output(i));
    }
    if (entry.has_placed_outputs) place_outputs(instruction, rule);
    for (size_t i = 0; i < rule.output_count() && !entry.has_placed_outputs; ++i) {
      if (!rule.wants(i)) continue;
      SlotState& state = slots_[instruction.outputs[i]];
      state = {rule.output(i).without_content(), true, kNowhere, now()};
      if (!plan_.has_free_sizes || !state.fact.shape) continue;
      for (ir::Dim& size : *state.fact.shape) {
        if (size.is_unknown()) size = ops::fresh_symbol();
      }
    }
    add_entry(std::move(entry), rule);
  }

  /// Returns the bytes of the largest.
  uint64_t place_outputs(const Instruction& instruction, ops::Inference& rule) {
    keep_facts(instruction, rule);
    uint64_t largest = 0;
    for (const Slot slot : instruction.outputs) {
      if (slot == kNoSlot) continue;
      SlotState& state = slots_[slot];
      state.fact.constant = nullptr;
      const uint64_t bytes = element_count(state.fact.sizes()) * element_size(state.fact.type);
      state.buffer = buffers_.size();
      buffers_.push_back(
          {.life = {bytes, now(), now()},
           .origin = slot,
           .has_rows = state.fact.type == DataType::Float32 && row_length(state.fact) >= 8});
      largest = std::max(largest, bytes);
    }
    return largest;
  }

  void add_step(const Instruction& instruction, ops::Inference& rule) {
    const uint64_t largest = place_outputs(instruction, rule);
    if (largest == 0) return;
    Plan::Entry entry = make_entry(instruction, report_ == nullptr);
    std::vector<Residence> residences;
    if (program_.backend().has_device()) {
      for (const Slot slot : instruction.operands) residences.push_back(residence_of(slot));
    }
    if (could_fit_in_memory(largest) || program_.backend().has_device()) {
      entry.step =
          program_.backend().bind({*instruction.node, *instruction.op, rule, threads_, residences});
    } else {
      plan_.is_too_large = true;
    }
    for (const Slot slot : instruction.outputs) {
      if (slot == kNoSlot) continue;
      SlotState& state = slots_[slot];
      state.residence.is_from_host = !entry.is_on_device();
      if (state.residence.is_from_host) continue;
      state.residence.type = entry.step->stored_type(state.fact.type);
      buffers_[state.buffer].device_bytes =
          element_count(state.fact.sizes()) * element_size(state.residence.type);
    }
    add_entry(std::move(entry), rule);
  }

  Residence residence_of(Slot slot) const {
    if (slot == kNoSlot) return {};
    Residence residence = slots_[slot].residence;
    if (residence.type == DataType::Undefined) residence.type = slots_[slot].fact.type;
    residence.is_constant = slots_[slot].fact.constant != nullptr;
    return residence;
  }

  void list_sources() {
    for (Slot slot = 0; slot < std::ssize(slots_); ++slot) {
      const SlotState& state = slots_[slot];
      plan_.sources.push_back({state.buffer == kNowhere ? slot : buffers_[state.buffer].origin,
                               state.fact.constant, residence_of(slot).type});
    }
  }

  void bind_outputs() {
    const std::vector<Slot>& outputs = program_.outputs();
    plan_.written_in_place.assign(outputs.size(), false);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (plan_.demand(i) == Demand::None) {
        plan_.output_shapes.emplace_back();
        continue;
      }
      SlotState& state = slots_[outputs[i]];
      state.last_step = kNowhere;
      value_of(outputs[i], report_ == nullptr);
      plan_.output_shapes.push_back(state.fact.is_concrete() ? std::optional(state.fact.sizes())
                                                             : std::nullopt);
      if (report_ != nullptr) report_->outputs.push_back(state.fact.without_content());
      if (state.buffer != kNowhere && buffers_[state.buffer].in_arena()) {
        buffers_[state.buffer].output = i;
        plan_.written_in_place[i] = true;
      }
    }
  }

  std::vector<size_t> buffers_of(const std::vector<Slot>& slots) const {
    std::vector<size_t> buffers;
    buffers.reserve(slots.size());
    for (const Slot slot : slots)
      buffers.push_back(slot == kNoSlot ? kNowhere : slots_[slot].buffer);
    return buffers;
  }

  /// Finds neighbouring steps that are independent, and too small to keep the threads busy. Their
  /// memory then lives from the start of the group to its end.
  void group_branches() {
    const size_t count = plan_.entries.size();
    for (size_t first = 0; first < count;) {
      const auto reads_the_group = [&](Slot slot) {
        if (slot == kNoSlot || slots_[slot].buffer == kNowhere) return false;
        const Buffer& buffer = buffers_[slots_[slot].buffer];
        return buffer.parameter == kNowhere && buffer.life.first >= first;
      };
      size_t last = first;
      double longest = branch_times_[first];
      for (size_t next = first + 1; next < std::min(count, first + threads_); ++next) {
        longest = std::max(longest, branch_times_[next]);
        if (std::isinf(longest) ||
            std::ranges::any_of(plan_.entries[next].instruction->operands, reads_the_group))
          break;
        if (longest <= kLeastStepTime * static_cast<double>(next + 1 - first)) last = next;
      }
      plan_.entries[first].side_by_side = last + 1 - first;
      for (size_t time = first; time <= last; ++time) {
        const Plan::Entry& entry = plan_.entries[time];
        steps_.push_back({entry.step.get(), buffers_of(entry.instruction->operands),
                          buffers_of(entry.instruction->outputs), first, last});
      }
      first = last + 1;
    }
    for (Buffer& buffer : buffers_) {
      // An empty result has no step, and may come after the last.
      if (buffer.life.first < count) buffer.life.first = steps_[buffer.life.first].first;
      if (buffer.life.last < count) buffer.life.last = steps_[buffer.life.last].last;
    }
  }

  void set_step(size_t time, std::unique_ptr<Step> step) {
    steps_[time].step = step.get();
    if (report_ != nullptr) report_->steps[time].kernel = step->kernel;
    plan_.entries[time].step = std::move(step);
  }

  /// Binds a step again if some of its tensors lie inside others.
  void bind_pitches(const PlanMemory& memory, size_t time) {
    if (memory.is_idle(time)) return set_step(time, std::make_unique<IdleStep>());
    bool has_pitch = false;
    const auto pitches_of = [&](const std::vector<size_t>& buffers) {
      std::vector<int64_t> pitches;
      for (const size_t buffer : buffers)
        has_pitch |= pitches.emplace_back(memory.pitch(buffer)) > 0;
      return pitches;
    };
    const std::vector<int64_t> inputs = pitches_of(steps_[time].operands);
    const std::vector<int64_t> outputs = pitches_of(steps_[time].outputs);
    if (!has_pitch) return;
    const Instruction& instruction = *plan_.entries[time].instruction;
    std::vector<const Fact*> operands;
    for (const Slot slot : instruction.operands) {
      operands.push_back(slot == kNoSlot ? nullptr : &slots_[slot].fact);
    }
    ops::Inference rule(*instruction.node, std::move(operands));
    rule.apply(*instruction.op);
    set_step(time, program_.backend().bind(
                       {*instruction.node, *instruction.op, rule, threads_, {}, inputs, outputs}));
  }

  PlanMemory share_memory(bool is_memory_free) {
    PlanMemory nested(buffers_, steps_, !program_.backend().has_device() && !plan_.is_too_large);
    if (!nested.has_nested_parts()) return nested;
    // A whole lives as long as any of its parts does, which can take more memory.
    if (!is_memory_free) {
      PlanMemory apart(buffers_, steps_, false);
      if (apart.lay_out() < nested.lay_out()) return apart;
    }
    for (size_t time = 0; time < steps_.size(); ++time) bind_pitches(nested, time);
    for (const SlotState& state : slots_) plan_.pitches.push_back(nested.pitch(state.buffer));
    return nested;
  }

  void economize() {
    for (size_t time = 0; time < steps_.size(); ++time) {
      Step* step = plan_.entries[time].step.get();
      if (step == nullptr) continue;
      step->economize();
      if (report_ != nullptr) report_->steps[time].kernel = step->kernel;
    }
  }

  void lay_out(bool is_memory_free) {
    PlanMemory memory = share_memory(is_memory_free);
    plan_.arena_bytes = memory.lay_out();
    if (plan_.arena_bytes > program_.backend().workspace_limit()) {
      economize();
      plan_.arena_bytes = memory.lay_out();
    }
    for (size_t time = 0; time < plan_.entries.size(); ++time) {
      plan_.entries[time].scratch_offset = memory.scratch_offset(time);
    }

    for (Slot slot = 0; slot < std::ssize(slots_); ++slot) {
      const SlotState& state = slots_[slot];
      if (slot < std::ssize(plan_.signatures_)) continue;
      if (state.is_data_dependent) {
        plan_.dynamic_slots.push_back(slot);
        if (state.last_step != kNowhere) plan_.entries[state.last_step].expiring.push_back(slot);
      }
      if (state.buffer == kNowhere) continue;
      plan_.values[slot] = Tensor::view(state.fact.type, state.fact.sizes(), nullptr);
      const Buffer& buffer = buffers_[state.buffer];
      if (buffer.parameter != kNowhere) {
        plan_.in_parameter.push_back({slot, buffer.parameter});
      } else if (buffer.output != kNowhere) {
        plan_.in_output.push_back({slot, buffer.output});
      } else {
        plan_.in_arena.push_back({slot, memory.offset(state.buffer)});
      }
    }
    if (report_ != nullptr) {
      report_->workspace_bytes = plan_.arena_bytes;
      report_->has_dynamic_steps = !plan_.dynamic_slots.empty();
    }
  }

  Plan& plan_;
  const Program& program_;
  int threads_;
  PlanReport* report_;
  SlotDemands demands_;
  std::vector<SlotState> slots_;
  std::vector<Buffer> buffers_;
  // For each entry.
  std::vector<double> branch_times_;
  std::vector<StepMemory> steps_;
  Scratch scratch_;
};

void bind_plan(Plan& plan, const Program& program, std::span<const Fact> parameters, int threads,
               PlanReport* report, bool is_memory_free) {
  Binder(plan, program, threads, report).bind(parameters, is_memory_free);
}

}  // namespace ferrule::runtime
