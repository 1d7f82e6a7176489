#include "base/os/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "base/function_ref.h"
#include "base/os/posix/cgroups.h"

namespace ferrule::os {
namespace {

/// Visits the folder of each of the process's cgroups for a controller, and then those of its
/// ancestors, whose limits apply too. `is_unified` is true for cgroup v2.
void for_each_cgroup(const std::string& root, const std::string& controller,
                     FunctionRef<void(const std::string& folder, bool is_unified)> visit) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(controller) == std::string::npos) continue;
    const std::string mount = root + "/sys/fs/cgroup" + (is_unified ? "" : "/" + controller);
    for (std::string group = line.substr(line.rfind(':') + 1) + "/"; !group.empty();) {
      group.resize(std::min(group.rfind('/'), group.size() - 1));
      visit(mount + group, is_unified);
    }
  }
}

/// Empty if the file is missing or holds a word, such as "max".
std::optional<uint64_t> number_in_file(const std::string& path) {
  uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

int physical_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    // SMT siblings share one core's FMA units, so they count once.
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      std::string siblings = std::to_string(cpu);
      std::ifstream("/sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings_list") >>
          siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

int logical_cpus() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

void place_worker(int /*thread*/) {}

double cpu_quota() {
  double cores = INFINITY;
  for_each_cgroup("", "cpu", [&](const std::string& folder, bool is_unified) {
    double quota = 0;
    double period = 0;
    if (is_unified) {
      std::ifstream(folder + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  });
  return cores;
}

int64_t level2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
  return 0;
#endif
}

uint64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

uint64_t memory_within_cgroups(uint64_t ram, uint64_t swap, const std::string& root) {
  uint64_t memory = ram;
  uint64_t together = ram + swap;
  std::optional<uint64_t> swappiness;
  for_each_cgroup(root, "memory", [&](const std::string& folder, bool is_unified) {
    const auto cap = [&](uint64_t& amount, const char* file) {
      amount = std::min(amount, number_in_file(folder + file).value_or(amount));
    };
    if (is_unified) {
      cap(memory, "/memory.max");
      cap(swap, "/memory.swap.max");
    } else {
      cap(memory, "/memory.limit_in_bytes");
      cap(together, "/memory.memsw.limit_in_bytes");
      if (!swappiness) swappiness = number_in_file(folder + "/memory.swappiness");
    }
  });
  if (!swappiness) swappiness = number_in_file(root + "/proc/sys/vm/swappiness");
  // With a swappiness of 0, a cgroup that reaches its limit does not swap.
  if (memory < ram && swappiness == 0U) swap = 0;
  return std::min(memory + swap, together);
}

uint64_t available_memory() {
#ifndef __wasm__
  if (struct sysinfo machine{}; sysinfo(&machine) == 0) {
    return memory_within_cgroups(uint64_t{machine.totalram} * machine.mem_unit,
                                 uint64_t{machine.totalswap} * machine.mem_unit, "");
  }
#endif
  return std::min<uint64_t>(SIZE_MAX, INT64_MAX);
}

}  // namespace ferrule::os
