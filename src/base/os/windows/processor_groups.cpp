#include "base/os/windows/processor_groups.h"

#include <algorithm>

namespace ferrule::os {
namespace {

uint64_t cpus_of_group(const std::vector<GroupMask>& cores, uint16_t group) {
  uint64_t cpus = 0;
  for (const GroupMask& core : cores) cpus |= core.group == group ? core.cpus : 0;
  return cpus;
}

}  // namespace

std::vector<GroupMask> usable_cores(std::vector<GroupMask> cores, uint16_t home,
                                    uint64_t affinity) {
  if (affinity != 0 && (cpus_of_group(cores, home) & ~affinity) != 0) {
    for (GroupMask& core : cores) core.cpus &= core.group == home ? affinity : 0;
    std::erase_if(cores, [](const GroupMask& core) { return core.cpus == 0; });
  }
  std::ranges::stable_partition(cores, [&](const GroupMask& core) { return core.group == home; });
  return cores;
}

std::optional<GroupMask> group_for_thread(const std::vector<GroupMask>& cores, int thread) {
  if (cores.empty() || cores.front().group == cores.back().group) return std::nullopt;
  const uint16_t group = cores[thread % cores.size()].group;
  return GroupMask{group, cpus_of_group(cores, group)};
}

}  // namespace ferrule::os
