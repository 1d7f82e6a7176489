#include "base/os/machine.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/os/windows/processor_groups.h"
#include "base/os/windows/win32.h"

// This needs windows.h before it.
#include <psapi.h>

namespace ferrule::os {
namespace {

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind,
                     FunctionRef<void(const ProcessorRecord&)> visit) {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &size);
  // The records differ in size.
  std::vector<std::byte> bytes(size + sizeof(ProcessorRecord));
  const auto record = [&](size_t at) { return reinterpret_cast<ProcessorRecord*>(&bytes[at]); };
  if (GetLogicalProcessorInformationEx(kind, record(0), &size) == 0) return;
  for (size_t at = 0; at < size; at += record(at)->Size) visit(*record(at));
}

std::vector<GroupMask> cores_of_process() {
  std::vector<GroupMask> cores;
  for_each_record(RelationProcessorCore, [&](const ProcessorRecord& core) {
    cores.push_back({core.Processor.GroupMask[0].Group, core.Processor.GroupMask[0].Mask});
  });
  // The first caller's, so that a worker that has moved does not change the order for the others.
  static const WORD home = [] {
    GROUP_AFFINITY own{};
    GetThreadGroupAffinity(GetCurrentThread(), &own);
    return own.Group;
  }();
  DWORD_PTR affinity = 0;
  DWORD_PTR whole_group = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &affinity, &whole_group);
  return usable_cores(std::move(cores), home, affinity);
}

/// The limits of the job, which is Windows' container. All zero if there is none.
template <class Limits>
Limits job_limits(JOBOBJECTINFOCLASS kind) {
  Limits limits{};
  return QueryInformationJobObject(nullptr, kind, &limits, sizeof limits, nullptr) != 0 ? limits
                                                                                        : Limits{};
}

}  // namespace

int physical_cores() { return static_cast<int>(cores_of_process().size()); }

// A new thread takes the process's mask here, and not its parent's.
int logical_cpus() {
  int count = 0;
  for (const GroupMask& core : cores_of_process()) count += std::popcount(core.cpus);
  return count;
}

void place_worker(int thread) {
  if (GetActiveProcessorGroupCount() < 2) return;
  if (const std::optional<GroupMask> place = group_for_thread(cores_of_process(), thread)) {
    const GROUP_AFFINITY affinity{.Mask = place->cpus, .Group = place->group};
    SetThreadGroupAffinity(GetCurrentThread(), &affinity, nullptr);
  }
}

double cpu_quota() {
  // JOBOBJECT_CPU_RATE_CONTROL_INFORMATION, of which MinGW lacks the form with two rates.
  struct CpuRate {
    DWORD flags;
    WORD rate, highest_rate;
  };
  constexpr DWORD kHasTwoRates = 0x10;
  constexpr double kWholeMachine = 10'000;
  const auto limits = job_limits<CpuRate>(JobObjectCpuRateControlInformation);
  const int rate = (limits.flags & kHasTwoRates) != 0 ? limits.highest_rate
                   : (limits.flags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) != 0 ? limits.rate
                                                                                : 0;
  if (rate == 0) return INFINITY;
  return rate / kWholeMachine * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int64_t level2_cache_bytes() {
  int64_t bytes = 0;
  for_each_record(RelationCache, [&](const ProcessorRecord& record) {
    if (bytes == 0 && record.Cache.Level == 2) bytes = record.Cache.CacheSize;
  });
  return bytes;
}

uint64_t available_memory() {
  MEMORYSTATUSEX machine{.dwLength = sizeof machine};
  // What Windows calls the page file here is RAM and swap together.
  uint64_t bytes = GlobalMemoryStatusEx(&machine) != 0
                       ? std::max(machine.ullTotalPhys, machine.ullTotalPageFile)
                       : INT64_MAX;
  const auto job =
      job_limits<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  const DWORD flags = job.BasicLimitInformation.LimitFlags;
  if ((flags & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0) bytes = std::min(bytes, job.JobMemoryLimit);
  if ((flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0) {
    bytes = std::min(bytes, job.ProcessMemoryLimit);
  }
  return bytes;
}

uint64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

}  // namespace ferrule::os
