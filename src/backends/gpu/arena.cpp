#include "backends/gpu/arena.h"

#include <algorithm>
#include <map>

#include "base/tensors.h"

namespace ferrule::gpu {
namespace {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  ArenaLayout::Position* position = nullptr;
  uint64_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

std::vector<Lifetime> lifetimes_of(const runtime::Plan& plan,
                                   std::span<const Value* const> parameters, ArenaLayout& layout) {
  using runtime::Plan;
  std::vector<Lifetime> lives(plan.values.size());
  const auto add_value = [&](Plan::Slot slot, size_t last) {
    if (plan.sources[slot].origin != slot) return;
    const uint64_t bytes =
        plan.values[slot].tensor().size() * element_size(plan.sources[slot].type);
    lives[slot] = {&layout.values[slot], bytes, 0, last};
  };
  for (const Plan::Place& place : plan.in_arena) add_value(place.slot, 0);
  for (const Plan::Place& place : plan.in_output) add_value(place.slot, SIZE_MAX);
  for (Plan::Slot slot = 0; slot < std::ssize(parameters); ++slot) {
    if (parameters[slot]->is_tensor()) add_value(slot, SIZE_MAX);
  }
  for (size_t time = 0; time < plan.entries.size(); ++time) {
    const Plan::Entry& entry = plan.entries[time];
    const auto use = [&](Plan::Slot slot) -> Lifetime& {
      Lifetime& life = lives[plan.sources[slot].origin];
      life.last = std::max(life.last, time);
      return life;
    };
    for (const Plan::Slot slot : entry.instruction->operands) {
      if (slot != runtime::Program::kNoSlot) use(slot);
    }
    for (const Plan::Slot slot : entry.instruction->outputs) {
      if (slot != runtime::Program::kNoSlot) use(slot).first = time;
    }
    if (entry.is_on_device() && entry.step->scratch_bytes > 0) {
      lives.push_back({&layout.scratches[time], entry.step->scratch_bytes, time, time});
    }
  }
  std::erase_if(lives, [](const Lifetime& life) { return life.position == nullptr; });
  return lives;
}

}  // namespace

ArenaLayout in_one_buffer(const runtime::Plan& plan, std::span<const Value* const> parameters) {
  using runtime::Plan;
  ArenaLayout layout;
  layout.values.resize(plan.values.size());
  size_t& bytes = layout.buffer_bytes.emplace_back(plan.arena_bytes);
  const auto append = [&](Plan::Slot slot) {
    layout.values[slot] = {0,
                           static_cast<size_t>(round_up(static_cast<int64_t>(bytes), kAlignment))};
    bytes = layout.values[slot].offset + plan.values[slot].tensor().byte_size();
  };
  for (const Plan::Place& place : plan.in_arena) {
    layout.values[place.slot] = {0, static_cast<size_t>(place.where)};
  }
  for (const Plan::Place& place : plan.in_output) {
    if (plan.sources[place.slot].origin == place.slot) append(place.slot);
  }
  for (Plan::Slot slot = 0; slot < std::ssize(parameters); ++slot) {
    if (parameters[slot]->is_tensor()) append(slot);
  }
  for (const Plan::Entry& entry : plan.entries) {
    layout.scratches.push_back({0, static_cast<size_t>(entry.scratch_offset)});
  }
  return layout;
}

ArenaLayout in_separate_buffers(const runtime::Plan& plan,
                                std::span<const Value* const> parameters) {
  ArenaLayout layout;
  layout.values.resize(plan.values.size());
  layout.scratches.resize(plan.entries.size());
  std::vector<Lifetime> lives = lifetimes_of(plan, parameters, layout);
  std::ranges::stable_sort(lives, std::greater(), &Lifetime::bytes);
  // For each buffer, the first step of each of its values, keyed by the last.
  std::vector<std::map<size_t, size_t>> taken;
  for (const Lifetime& life : lives) {
    const auto is_free = [&](const std::map<size_t, size_t>& uses) {
      const auto next = uses.lower_bound(life.first);
      return next == uses.end() || next->second > life.last;
    };
    // The later a buffer was made, the smaller it is, so the search from the end finds the best
    // fit.
    const auto found = std::find_if(taken.rbegin(), taken.rend(), is_free);
    const size_t buffer = found == taken.rend() ? taken.size() : taken.rend() - found - 1;
    if (buffer == taken.size()) {
      taken.emplace_back();
      layout.buffer_bytes.push_back(life.bytes);
    }
    taken[buffer].emplace(life.last, life.first);
    *life.position = {buffer, 0};
  }
  return layout;
}

void Arena::grow(std::shared_ptr<Arena>& arena, const ArenaLayout& layout, Device& device) {
  const std::vector<size_t>& needed = layout.buffer_bytes;
  bool fits = arena && arena->blocks_.size() >= needed.size();
  for (size_t i = 0; fits && i < needed.size(); ++i) fits = arena->blocks_[i].bytes >= needed[i];
  if (fits) return;

  const std::shared_ptr<Arena> grown =
      arena ? std::make_shared<Arena>(*arena) : std::make_shared<Arena>();
  arena.reset();
  grown->blocks_.resize(std::max(grown->blocks_.size(), needed.size()));
  for (size_t i = 0; i < needed.size(); ++i) {
    Block& block = grown->blocks_[i];
    if (block.buffer && block.bytes >= needed[i]) continue;
    block.buffer.reset();  // Both may not fit at once.
    block = {device.allocate(std::max(needed[i], kAlignment)), needed[i]};
  }
  arena = grown;
}

}  // namespace ferrule::gpu
