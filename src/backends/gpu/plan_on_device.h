// What a session computes once for each plan, so that replaying a run needs no work for each step.
#pragma once

#include <map>

#include "backends/gpu/arena.h"
#include "backends/gpu/replay.h"
#include "runtime/plan.h"

namespace ferrule::gpu {

struct PlanOnDevice {
  using Slot = runtime::Plan::Slot;

  /// Where the content of a value is. A view of a placed value uses the state of its origin.
  struct State {
    bool is_on_host = true;
    bool is_on_device = false;
    /// A caller's buffer, used instead of the value's place in the arena.
    Buffer* borrowed = nullptr;
    // For a data-dependent value.
    std::shared_ptr<Buffer> block;
    DataType type = DataType::Undefined;
  };

  /// Consecutive device steps, none of which is dynamic.
  struct Segment {
    std::span<const runtime::Plan::Entry> entries;
    /// The inputs and the CPU's results that these steps read.
    std::vector<Slot> operands;
    Replay replay;
  };

  PlanOnDevice(const runtime::Plan& plan, std::span<const Value* const> parameters,
               const Device& device);

  /// The state at the start of a run. No step reads a value before it is computed, so the result of
  /// a segment can count as being on the device from the start.
  State initial_state(Slot slot) const { return {!is_from_segment[slot], is_from_segment[slot]}; }
  /// Captured graphs refer to the arena, so they must be dropped when it is replaced.
  void drop_graphs();

  ArenaLayout layout;
  std::vector<bool> is_from_segment;
  /// Keyed by the index of their first entry.
  std::map<size_t, Segment> segments;
  /// The first step outside every segment. Null if the host takes no part in a run.
  const runtime::Plan::Entry* first_host_step = nullptr;

  std::vector<State> states;
  /// For a plan that is one segment.
  ReplaysByAddress in_place_replays;
  /// The arena that the captured graphs refer to.
  std::weak_ptr<Arena> arena;
  /// The first run uploads weights and loads kernels, which a capture may not do.
  bool has_run = false;
};

}  // namespace ferrule::gpu
