// How much of the machine this process may use.
#pragma once

#include <cstdint>

namespace ferrule {

/// One for each physical core that the process's affinity and cgroups allow.
int default_thread_count();

/// The bytes of memory and swap that the machine has and the process's cgroups allow.
uint64_t available_memory();

}  // namespace ferrule
