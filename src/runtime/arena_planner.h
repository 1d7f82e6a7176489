#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferrule::runtime {

/// Memory that is needed from step `first` to step `last`, both included.
struct Allocation {
  uint64_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  uint64_t offset = 0;
};

/// Gives each allocation an aligned offset such that no two that are needed at once overlap, and
/// returns the size of the arena.
uint64_t plan_arena(std::vector<Allocation>& allocations);

}  // namespace ferrule::runtime
