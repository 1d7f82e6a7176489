// How many threads the machine and the process's limits allow.
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "base/thread_pool.h"

namespace ferrule {
namespace {

int physical_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    // Two hardware threads of one core share its multipliers, so they count once.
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

/// The cores' worth of time that the process's cgroups allow it.
double cpu_quota() {
  double cores = INFINITY;
  const auto limit = [&](double quota, double period) {
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find("cpu") == std::string::npos) continue;
    // A limit on any ancestor applies too.
    for (std::string group = line.substr(line.rfind(':') + 1) + "/"; !group.empty();) {
      group.resize(std::min(group.rfind('/'), group.size() - 1));
      double quota = 0;
      double period = 0;
      if (unified) {
        std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period;
      } else {
        std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us") >> quota;
        std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us") >> period;
      }
      limit(quota, period);
    }
  }
  return cores;
}

}  // namespace

int default_thread_count() {
#ifdef __wasm__
  // JavaScript starts the workers, and so always gives their number.
  return 1;
#endif
  return std::max(1, static_cast<int>(std::min<double>(physical_cores(), std::round(cpu_quota()))));
}

}  // namespace ferrule
