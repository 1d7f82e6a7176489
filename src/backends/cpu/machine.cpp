#include "backends/cpu/machine.h"

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/paired.h"
#include "base/check.h"
#include "base/os/machine.h"
#include "base/os/process.h"

namespace ferrule::cpu {

namespace {

/// AVX-512 with the paired-product GEMM. Any CPU with AVX-512 can run it, but it is the default
/// only on Zen 4 and Zen 5, where it is measured to win. On Intel's cores the adders share the
/// FMA units' ports.
constexpr const char* kPairedTable = "paired";

/// Zen 3 has Zen 4's family too, but no AVX-512.
constexpr int kZen4 = 0x19;
constexpr int kZen5 = 0x1A;

#ifdef __x86_64__
const PairedKernel* paired_kernel_for_this_cpu() {
  static const PairedKernel kernel = [] {
    PairedKernel chosen = *avx512::kKernels.paired;
    if (os::amd_family() == kZen4) {
      chosen.run = chosen.run_embedded;
      chosen.pairs_scores = false;
    }
    return chosen;
  }();
  return &kernel;
}

/// The kernel tables above the baseline, each without the kernels that this CPU cannot run.
std::vector<Kernels> avx_kernels() {
  // These also check that the operating system saves the AVX registers.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return {};
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const bool has_avx512_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  const bool has_avx_vnni = os::has_avx_vnni();
  const bool has_bf16 = __builtin_cpu_supports("avx512bf16");
  constexpr auto kU8S8 = static_cast<size_t>(Operands::U8S8);

  std::vector<Kernels> tables;
  if (has_avx512) {
    LowPrecisionKernels& low_precision = tables.emplace_back(avx512::kKernels).low_precision;
    if (!has_avx512_vnni) low_precision.gemms[kU8S8] = nullptr;
    if (!has_bf16) low_precision.gemms[static_cast<size_t>(Operands::BFloat16)] = nullptr;
    if (has_avx512_vnni) tables.front().integer_nbits = tables.front().vnni_nbits;
    tables.push_back(tables.front());
    tables.front().name = kPairedTable;
    tables.front().paired = paired_kernel_for_this_cpu();
    tables.back().paired = nullptr;
  }
  if (has_avx_vnni || has_avx512_vnni) {
    Kernels& kernels = tables.emplace_back(avx2::kKernels);
    kernels.name = "avxvnni";
    if (has_avx_vnni) {
      kernels.low_precision.gemms[kU8S8] = kernels.low_precision.avx_vnni_gemm;
      kernels.integer_nbits = kernels.vnni_nbits;
    }
  }
  tables.emplace_back(avx2::kKernels).low_precision.gemms[kU8S8] = nullptr;
  return tables;
}
#endif

}  // namespace

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> kernels;
#ifdef __x86_64__
  // Never freed: an engine may run while the process ends.
  static const auto* const avx = new std::vector(avx_kernels());
  for (const Kernels& each : *avx) kernels.push_back(&each);
  if (!__builtin_cpu_supports("ssse3")) return kernels;
#endif
  kernels.push_back(&baseline::kKernels);
  return kernels;
}

const Kernels& choose_kernels(std::string_view cap) {
  constexpr std::array<std::string_view, 5> kBestFirst{kPairedTable, "avx512", "avxvnni", "avx2",
                                                       "baseline"};
  const std::string from_environment = os::environment_variable("FERRULE_ISA");
  if (cap.empty()) cap = from_environment;
  if (cap == baseline::kKernels.name) cap = "baseline";
  const int family = os::amd_family();
  if (cap.empty()) cap = family == kZen4 || family == kZen5 ? kPairedTable : "avx512";
  const auto* allowed = std::find(kBestFirst.begin(), kBestFirst.end(), cap);
  require(allowed != kBestFirst.end(),
          "FERRULE_ISA is \"{}\", which is not an instruction set. Use paired, avx512, avxvnni, "
          "avx2 or baseline",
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
    const int64_t reported = os::level2_cache_bytes();
    constexpr int64_t kKilobyte = 1024;
    return reported <= 0 ? 512 * kKilobyte
                         : std::clamp(reported, 256 * kKilobyte, 2048 * kKilobyte);
  }();
  return bytes;
}

}  // namespace ferrule::cpu
