#include "backends/gpu/plan_on_device.h"

#include <algorithm>

namespace ferrule::gpu {

PlanOnDevice::PlanOnDevice(const runtime::Plan& plan, std::span<const Value* const> parameters,
                           const Device& device)
    : layout(device.needs_separate_buffers() ? in_separate_buffers(plan, parameters)
                                             : in_one_buffer(plan, parameters)),
      is_from_segment(plan.values.size()) {
  using runtime::Plan;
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
