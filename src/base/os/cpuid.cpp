// The part of machine.h that asks the CPU and not the system.
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/os/machine.h"

namespace ferrule::os {

bool has_avx_vnni() {
#ifdef __x86_64__
  unsigned eax = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  return (eax & 1U << 4) != 0;
#else
  return false;
#endif
}

int amd_family() {
#ifdef __x86_64__
  // A virtual machine traps CPUID, which takes microseconds.
  static const int family = [] {
    unsigned eax = 0;
    unsigned unused = 0;
    __get_cpuid(1, &eax, &unused, &unused, &unused);
    return __builtin_cpu_is("amd") ? static_cast<int>((eax >> 8 & 0xF) + (eax >> 20 & 0xFF)) : 0;
  }();
  return family;
#else
  return 0;
#endif
}

}  // namespace ferrule::os
