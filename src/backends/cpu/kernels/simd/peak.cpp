#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {

float multiply_and_add(float factor, int64_t count) {
  // Enough independent sums to hide the latency of every unit, and few enough for 16 registers.
  constexpr int kSums = 14;
  Vector sums[kSums];
  FERRULE_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = splat(factor * static_cast<float>(i));
  for (; count > 0; count -= kSums) {
    FERRULE_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = hn::MulAdd(sums[i], splat(factor), splat(factor));
  }
  FERRULE_UNROLL
  for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  return sum_of(sums[0]);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
