// The instruction sets and the cache size of this CPU.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace ferrule::cpu {

/// The fewest elements of a memory-bound loop that are worth handing to another thread.
constexpr int64_t kElementsPerTask = 8192;

/// The kernels that this CPU can run, best first.
std::vector<const Kernels*> available_kernels();

/// The best available kernels whose instruction set is at most `cap`, as for make_backend().
const Kernels& choose_kernels(std::string_view cap);

/// The size of one core's L2 cache.
int64_t level2_cache_bytes();

}  // namespace ferrule::cpu
