// Element types, and what the other parts of the stand-in share.
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "standin.h"

namespace standin {
namespace {

std::map<std::string, long>& counts() {
  static auto* const all = new std::map<std::string, long>;
  return *all;
}

}  // namespace

void expect(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the stand-in for a GPU: %s\n", rule);
  std::abort();
}

bool acts_out(std::string_view fault) {
  const char* named = std::getenv("FERRULE_STANDIN_FAULT");
  return named != nullptr && fault == named;
}

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

void count(const char* what) {
  const auto held = lock();
  ++counts()[what];
}

float to_float(__half value) {
  static const auto* const table = [] {
    auto* floats = new std::vector<float>(1 << 16);
    for (size_t bits = 0; bits < floats->size(); ++bits) {
      (*floats)[bits] = static_cast<float>(__half(__half_raw{static_cast<uint16_t>(bits)}));
    }
    return floats;
  }();
  return (*table)[static_cast<__half_raw>(value).x];
}

void add_scaled(std::vector<float>& sums, const float* __restrict terms, float factor) {
  // Runs of a fixed length, which the compiler makes vectors of.
  constexpr size_t kRun = 16;
  float* __restrict to = sums.data();
  size_t left = sums.size();
  for (; left >= kRun; left -= kRun, to += kRun, terms += kRun) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kRun; ++i) to[i] += terms[i] * factor;
  }
  for (size_t i = 0; i < left; ++i) to[i] += terms[i] * factor;
}

std::vector<float> Numbers::read(size_t count, bool as_tf32) const {
  std::vector<float> floats(count);
  for (size_t i = 0; i < count; ++i) {
    floats[i] = type == CUDA_R_16F    ? to_float(static_cast<const __half*>(data)[i])
                : type == CUDA_R_16BF ? to_float(static_cast<const __nv_bfloat16*>(data)[i])
                                      : static_cast<const float*>(data)[i];
    if (as_tf32) floats[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(floats[i]) & ~0x1FFFU);
  }
  return floats;
}

void Numbers::write(size_t index, float value) const {
  void* to = const_cast<void*>(data);
  if (type == CUDA_R_16F) {
    static_cast<__half*>(to)[index] = __half(value);
  } else if (type == CUDA_R_16BF) {
    static_cast<__nv_bfloat16*>(to)[index] = __nv_bfloat16(value);
  } else {
    static_cast<float*>(to)[index] = value;
  }
}

}  // namespace standin

extern "C" long ferrule_standin_count(const char* what) {
  const auto held = standin::lock();
  return standin::counts()[what];
}
