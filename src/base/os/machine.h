// The cores, caches and memory that this process can use.
//
// The cpuinfo library does not replace this: Debian 12's release cannot detect AVX-VNNI, and it
// describes the whole machine, whatever the process's affinity mask and cgroups allow.
#pragma once

#include <cstdint>

namespace ferrule::os {

/// The physical cores in the process's affinity mask. SMT siblings count once.
int physical_cores();
/// The CPUs in the calling thread's affinity mask, SMT siblings included.
int logical_cpus();
/// Called by thread number `thread` of a pool as it starts. Windows would otherwise keep all of
/// them in one processor group, which has at most 64 CPUs.
void place_worker(int thread);
/// The CPU time that the process's container allows, in cores; infinite without a quota.
double cpu_quota();

/// The size of one core's L2 cache; 0 if the system does not report it.
int64_t level2_cache_bytes();
/// Whether an x86 CPU has AVX-VNNI, which Clang 16's __builtin_cpu_supports cannot ask about.
bool has_avx_vnni();
/// The family of an AMD CPU, which GCC 12's __builtin_cpu_is knows only up to Zen 4; 0 for others.
int amd_family();

/// The bytes of RAM and swap that the machine has and the process's container allows.
uint64_t available_memory();
/// The process's peak resident set size so far.
uint64_t peak_resident_bytes();

}  // namespace ferrule::os
