// Puts the parts of a Concat, Split or Slice inside the whole, so that nothing is copied.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/backend.h"

namespace ferrule::runtime {

/// A buffer, and where it lies in the outermost buffer that holds it. Sizes are in elements.
struct Nested {
  int64_t size = 0;
  bool is_in_arena = false;
  /// Whether every step that reads or writes it accepts a pitch.
  bool takes_pitch = false;

  size_t root = 0;
  int64_t offset = 0;
  /// From one row of its last axis to the next, or 0 if it is contiguous.
  int64_t pitch = 0;
};

/// A step that only copies, with the buffers of its whole and of its parts.
struct Joint {
  const Partition* partition;
  size_t whole;
  std::vector<size_t> parts;
};

/// Sets the last three fields of each buffer. The joints are in the order of their steps.
void nest(std::span<Nested> buffers, std::span<const Joint> joints);

/// Whether a part already lies where its joint would copy it.
bool is_in_place(std::span<const Nested> buffers, const Joint& joint, size_t part);

}  // namespace ferrule::runtime
