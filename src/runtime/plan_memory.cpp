#include "runtime/plan_memory.h"

#include <algorithm>

namespace ferrule::runtime {
namespace {

bool has_bit(uint32_t bits, size_t index) { return index < 32 && (bits >> index & 1) != 0; }

std::optional<Joint> joint_of(const StepMemory& each) {
  if (each.step == nullptr || !each.step->partition) return std::nullopt;
  const Partition& partition = *each.step->partition;
  Joint joint{&partition, (partition.joins ? each.outputs : each.operands)[0],
              partition.joins ? each.operands : each.outputs};
  return joint.whole == kNowhere ? std::nullopt : std::optional(std::move(joint));
}

}  // namespace

PlanMemory::PlanMemory(std::vector<Buffer> buffers, std::span<const StepMemory> steps, bool nests)
    : buffers_(std::move(buffers)),
      steps_(steps),
      is_idle_(steps.size()),
      reuses_(buffers_.size(), kNowhere) {
  if (nests) nest_parts();
  for (size_t time = 0; time < steps.size(); ++time) share_in_place(time);
}

void PlanMemory::nest_parts() {
  // One more buffer, which stays where it is, stands for every constant.
  const size_t constant = buffers_.size();
  std::vector<Joint> joints;
  std::vector<size_t> times;
  for (size_t time = 0; time < steps_.size(); ++time) {
    std::optional<Joint> joint = joint_of(steps_[time]);
    if (!joint) continue;
    std::ranges::replace(joint->parts, kNowhere, constant);
    joints.push_back(std::move(*joint));
    times.push_back(time);
  }
  if (joints.empty()) return;

  std::vector<Nested> nested;
  nested.reserve(constant + 1);
  for (const Buffer& buffer : buffers_) {
    const auto size = static_cast<int64_t>(buffer.life.bytes / sizeof(float));
    nested.push_back({size, buffer.in_arena() && size > 0, buffer.has_rows});
  }
  nested.emplace_back();
  for (const StepMemory& each : steps_) {
    for (size_t i = 0; i < each.operands.size(); ++i) {
      if (each.operands[i] == kNowhere) continue;
      nested[each.operands[i]].takes_pitch &=
          each.step != nullptr &&
          (each.step->pitched_inputs == ~0U || has_bit(each.step->pitched_inputs, i));
    }
    for (const size_t output : each.outputs) {
      if (output != kNowhere)
        nested[output].takes_pitch &= each.step != nullptr && each.step->has_pitched_outputs;
    }
  }
  nest(nested, joints);

  bool has_moved = false;
  for (size_t i = 0; i < constant; ++i) {
    Allocation& whole = buffers_[nested[i].root].life;
    whole.first = std::min(whole.first, buffers_[i].life.first);
    whole.last = std::max(whole.last, buffers_[i].life.last);
    has_moved |= nested[i].root != i;
  }
  for (size_t i = 0; i < joints.size(); ++i) {
    size_t part = 0;
    while (part < joints[i].parts.size() && is_in_place(nested, joints[i], part)) ++part;
    is_idle_[times[i]] = part == joints[i].parts.size();
  }
  if (has_moved) nested_ = std::move(nested);
}

size_t PlanMemory::owner_of(size_t buffer) const {
  if (is_part(buffer)) buffer = nested_[buffer].root;
  return buffer == kNowhere || reuses_[buffer] == kNowhere ? buffer : reuses_[buffer];
}

/// Lets a step write over an input that dies there, so that its memory is already in cache.
void PlanMemory::share_in_place(size_t time) {
  const auto& [step, operands, outputs, first, last] = steps_[time];
  if (step == nullptr || step->in_place_inputs == 0 || first != last || is_part(outputs[0])) return;
  const Buffer& output = buffers_[outputs[0]];
  for (size_t i = 0; i < operands.size() && output.in_arena(); ++i) {
    const size_t owner = owner_of(operands[i]);
    if (owner == kNowhere) continue;
    Buffer& input = buffers_[owner];
    bool safe =
        input.in_arena() && input.life.last == time && input.life.bytes == output.life.bytes;
    for (size_t other = 0; other < operands.size(); ++other) {
      safe &= owner_of(operands[other]) != owner ||
              (has_bit(step->in_place_inputs, other) && !is_part(operands[other]));
    }
    if (!safe) continue;
    reuses_[outputs[0]] = owner;
    input.life.last = output.life.last;
    return;
  }
}

uint64_t PlanMemory::lay_out() {
  allocations_.clear();
  allocations_.reserve(buffers_.size() + steps_.size());
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = buffers_[i];
    const bool owns_memory = buffer.in_arena() && owner_of(i) == i;
    allocations_.push_back(owns_memory ? buffer.life : Allocation{});
    if (owns_memory && buffer.device_bytes) allocations_.back().bytes = *buffer.device_bytes;
  }
  for (const StepMemory& each : steps_) {
    allocations_.push_back(
        {each.step == nullptr ? 0 : each.step->scratch_bytes, each.first, each.last});
  }
  return plan_arena(allocations_);
}

uint64_t PlanMemory::offset(size_t buffer) const {
  return allocations_[owner_of(buffer)].offset +
         (is_part(buffer) ? nested_[buffer].offset * sizeof(float) : 0);
}

}  // namespace ferrule::runtime
