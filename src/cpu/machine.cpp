#include "cpu/machine.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/check.h"

namespace ferrule::cpu {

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

const Kernels& choose_kernels(std::string_view cap) {
  constexpr std::array<std::string_view, 3> kBestFirst{"avx512", "avx2", "baseline"};
  const char* from_environment = std::getenv("FERRULE_ISA");  // NOLINT(concurrency-mt-unsafe)
  if (cap.empty() && from_environment != nullptr) cap = from_environment;
  const auto* allowed =
      cap.empty() ? kBestFirst.begin() : std::find(kBestFirst.begin(), kBestFirst.end(), cap);
  require(allowed != kBestFirst.end(),
          "FERRULE_ISA is \"{}\", which is not an instruction set. Use avx512, avx2 or baseline",
          cap);
  for (const Kernels* kernels : available_kernels()) {
    if (kernels == &baseline::kKernels ||
        std::find(allowed, kBestFirst.end(), kernels->name) != kBestFirst.end()) {
      return *kernels;
    }
  }
  fail(ErrorKind::Unsupported,
       "this CPU lacks SSSE3, which Ferrule needs. In a virtual machine, choose a newer CPU model");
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
