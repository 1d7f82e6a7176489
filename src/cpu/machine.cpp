#include "cpu/machine.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace ferrule::cpu {

int64_t tunable(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::atoll(text);
}

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> kernels;
#ifdef __x86_64__
  // These also check that the operating system saves the wider registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    kernels.push_back(&avx512::kKernels);
  }
  if (has_avx2) kernels.push_back(&avx2::kKernels);
  if (!__builtin_cpu_supports("ssse3")) return kernels;
#endif
  kernels.push_back(&baseline::kKernels);
  return kernels;
}

int64_t level2_cache_bytes() {
  static const int64_t bytes = [] {
    int64_t reported = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    constexpr int64_t kKilobyte = 1024;
    return reported <= 0 ? 512 * kKilobyte
                         : std::clamp(reported, 256 * kKilobyte, 2048 * kKilobyte);
  }();
  return bytes;
}

}  // namespace ferrule::cpu
