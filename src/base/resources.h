// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <string>

namespace ferrule {

/// One for each physical core that the process's affinity and cgroups allow.
int default_thread_count();

/// The bytes of memory and swap that the machine has and the process's cgroups allow.
uint64_t available_memory();

/// The same for a machine with so many bytes of each, whose /proc and /sys are below `root`.
uint64_t memory_within_cgroups(uint64_t ram, uint64_t swap, const std::string& root);

}  // namespace ferrule
