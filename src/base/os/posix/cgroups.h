// The part of available_memory() that tests can run on cgroup files of their own.
#pragma once

#include <cstdint>
#include <string>

namespace ferrule::os {

/// The memory that cgroups allow on a machine with these bytes of RAM and swap, whose /proc and
/// /sys are below `root`.
uint64_t memory_within_cgroups(uint64_t ram, uint64_t swap, const std::string& root);

}  // namespace ferrule::os
