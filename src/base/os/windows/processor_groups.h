// Windows divides a machine's CPUs into groups of at most 64, and an affinity mask covers one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ferrule::os {

/// Some CPUs of one group, such as the SMT siblings of a core.
struct GroupMask {
  uint16_t group;
  uint64_t cpus;

  bool operator==(const GroupMask&) const = default;
};

/// The cores that a process may use, each with only its allowed CPUs, and those of the group `home`
/// first. `affinity` is the process's mask in that group, or 0 if it has threads in several. Only a
/// mask that leaves out part of its group counts as a choice that confines the process to it.
std::vector<GroupMask> usable_cores(std::vector<GroupMask> cores, uint16_t home, uint64_t affinity);

/// The group in which thread number `thread` of a pool has a core to itself, with all its usable
/// CPUs. Empty if there is only one group.
std::optional<GroupMask> group_for_thread(const std::vector<GroupMask>& cores, int thread);

}  // namespace ferrule::os
