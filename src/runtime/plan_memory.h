// Decides which of a plan's tensors share memory, and where each lies in the arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/arena_planner.h"
#include "runtime/nesting.h"
#include "runtime/program.h"

namespace ferrule::runtime {

constexpr size_t kNowhere = SIZE_MAX;

/// The memory behind a placed value and its views.
struct Buffer {
  Allocation life;
  size_t parameter = kNowhere;
  size_t output = kNowhere;
  Program::Slot origin = Program::kNoSlot;
  /// The size of a value that exists only on a device, which may store it in 16 bits.
  std::optional<size_t> device_bytes;
  /// Whether it is float32, and it and its views have the same last axis, of some length.
  bool has_rows = false;

  bool in_arena() const { return parameter == kNowhere && output == kNowhere; }
};

/// A step, with the buffer of each operand and output, or kNowhere.
struct StepMemory {
  const Step* step;  ///< Null for a reference kernel, and for a dynamic step.
  std::vector<size_t> operands;
  std::vector<size_t> outputs;
  /// The first and the last of the steps that run side by side with this one, itself included.
  size_t first;
  size_t last;
};

class PlanMemory {
 public:
  /// With `nests`, parts may lie inside their wholes; see nesting.h.
  PlanMemory(std::vector<Buffer> buffers, std::span<const StepMemory> steps, bool nests);

  /// Lays out the arena for the steps' present scratch memory, and returns its size.
  uint64_t lay_out();

  bool has_nested_parts() const { return !nested_.empty(); }
  /// In floats, or 0 if the buffer is contiguous.
  int64_t pitch(size_t buffer) const {
    return buffer == kNowhere || nested_.empty() ? 0 : nested_[buffer].pitch;
  }
  /// Whether a step only copies, and finds everything in place.
  bool is_idle(size_t step) const { return is_idle_[step]; }
  // After lay_out().
  uint64_t offset(size_t buffer) const;
  uint64_t scratch_offset(size_t step) const { return allocations_[buffers_.size() + step].offset; }

 private:
  void nest_parts();
  void share_in_place(size_t time);
  size_t owner_of(size_t buffer) const;
  bool is_part(size_t buffer) const {
    return buffer != kNowhere && !nested_.empty() && nested_[buffer].root != buffer;
  }

  std::vector<Buffer> buffers_;
  std::span<const StepMemory> steps_;
  std::vector<Nested> nested_;
  std::vector<bool> is_idle_;
  /// For each buffer, the one that it is written over.
  std::vector<size_t> reuses_;
  std::vector<Allocation> allocations_;
};

}  // namespace ferrule::runtime
