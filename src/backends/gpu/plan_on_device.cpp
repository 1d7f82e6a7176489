#include "backends/gpu/plan_on_device.h"

#include <algorithm>

#include "base/tensors.h"

namespace ferrule::gpu {

PlanOnDevice::PlanOnDevice(const runtime::Plan& plan, std::span<const Value* const> parameters)
    : offsets(plan.values.size(), kNowhere),
      bytes(plan.arena_bytes),
      is_from_segment(plan.values.size()) {
  using runtime::Plan;
  const auto append = [&](Slot slot) {
    offsets[slot] = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), kAlignment));
    bytes = offsets[slot] + plan.values[slot].tensor().byte_size();
  };
  for (const Plan::Place& place : plan.in_arena) offsets[place.slot] = place.where;
  for (const Plan::Place& place : plan.in_output) {
    if (plan.sources[place.slot].origin == place.slot) append(place.slot);
  }
  for (Slot slot = 0; slot < std::ssize(parameters); ++slot) {
    if (parameters[slot]->is_tensor()) append(slot);
  }

  Segment* segment = nullptr;
  for (size_t i = 0; i < plan.entries.size(); ++i) {
    const Plan::Entry& entry = plan.entries[i];
    if (!entry.is_on_device()) {
      if (first_host_step == nullptr) first_host_step = &entry;
      segment = nullptr;
      continue;
    }
    if (segment == nullptr) segment = &segments[i];
    segment->entries = {&entry - segment->entries.size(), &entry + 1};
    for (const Slot slot : entry.instruction->operands) {
      if (slot == runtime::Program::kNoSlot || plan.sources[slot].constant) continue;
      const Slot origin = plan.sources[slot].origin;
      if (!is_from_segment[origin] && std::ranges::count(segment->operands, origin) == 0) {
        segment->operands.push_back(origin);
      }
    }
    for (const Slot slot : entry.instruction->outputs) {
      if (slot != runtime::Program::kNoSlot) is_from_segment[slot] = true;
    }
  }
  for (Slot slot = 0; slot < std::ssize(plan.values); ++slot) states.push_back(initial_state(slot));
}

void PlanOnDevice::drop_graphs() {
  for (auto& [first, segment] : segments) segment.replay = {};
  in_place_replays = {};
}

}  // namespace ferrule::gpu
