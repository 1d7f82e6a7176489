// What a session works out once for a plan, so that a replayed run does nothing for each step.
#pragma once

#include <map>

#include "backends/cuda/replay.h"
#include "runtime/plan.h"

namespace ferrule::cuda {

/// The device's arena has the layout of the plan's, followed by room for the inputs and outputs.
struct PlanOnDevice {
  using Slot = runtime::Plan::Slot;
  static constexpr size_t kNowhere = SIZE_MAX;

  /// Where a value that is not a placed view has its content.
  struct State {
    bool is_on_host = true;
    bool is_on_device = false;
    /// A caller's memory, which takes the place of the arena's.
    void* borrowed = nullptr;
    // For a late value.
    std::shared_ptr<void> block;
    DataType type = DataType::Undefined;
  };

  /// Consecutive steps on the device, none of them late.
  struct Stretch {
    std::span<const runtime::Plan::Entry> entries;
    /// The inputs and the CPU's results that they read.
    std::vector<Slot> operands;
    Replay replay;
  };

  PlanOnDevice(const runtime::Plan& plan, std::span<const Value* const> parameters);

  /// What a run starts with. No step reads a value before it is made, so the result of a stretch
  /// can count as being on the device from the start.
  State initial_state(Slot slot) const { return {!is_from_stretch[slot], is_from_stretch[slot]}; }
  /// The graphs hold addresses in the arena, and must go when it is replaced.
  void drop_graphs();

  /// Of each placed value that is not a view.
  std::vector<size_t> offsets;
  size_t bytes;
  std::vector<bool> is_from_stretch;
  /// By their first entry.
  std::map<size_t, Stretch> stretches;
  /// The first step that is in none of them. Null if a run needs nothing of the host.
  const runtime::Plan::Entry* first_host_step = nullptr;

  std::vector<State> states;
  /// For a plan that is one stretch.
  ReplaysByAddress in_place_replays;
  /// The one whose addresses the graphs hold.
  std::weak_ptr<void> arena;
  /// The first run uploads weights and loads kernels, which a capture may not do.
  bool has_run = false;
};

}  // namespace ferrule::cuda
