#pragma once

#include <cstddef>
#include <vector>

namespace ferrule::runtime {

/// Memory that is needed from step `first` to step `last`, both included.
struct Allocation {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// Gives each allocation an aligned offset such that no two that are needed at once overlap, and
/// returns the size of the arena.
size_t plan_arena(std::vector<Allocation>& allocations);

}  // namespace ferrule::runtime
