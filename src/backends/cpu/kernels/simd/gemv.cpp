// GEMV and squared distances, on matrices that are not packed.
#include "backends/cpu/kernels/simd/folds.h"

namespace ferrule::cpu::FERRULE_TARGET {

__attribute__((flatten)) void row_times_rows(const float* x, const float* b, int64_t step,
                                             int64_t depth, int64_t columns, float* y) {
  // A band of rows at a time, so that a wide matrix is read as a few streams.
  const int64_t band = columns <= 8 * kLanes ? 256 : 16;
  for (int64_t first = 0; first < depth; first += band) {
    const int64_t last = smaller(first + band, depth);
    const auto multiply = [&]<int kVectors>(auto part) {
      Vector sums[kVectors];
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] = zero();
      for (int64_t k = first; k < last; ++k) {
        const Vector factor = splat(x[k]);
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[v] = hn::MulAdd(part.read(b + k * step + v * kLanes), factor, sums[v]);
        }
      }
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        part.write(first == 0 ? sums[v] : sums[v] + part.read(y + v * kLanes), y + v * kLanes);
      }
    };
    int64_t at = 0;
    for (; at + 4 * kLanes <= columns; at += 4 * kLanes) multiply.operator()<4>(Whole{at});
    for_each_vector(columns, [&](auto part) { multiply.operator()<1>(part); }, at);
  }
}

__attribute__((flatten)) void row_times_columns(const float* x, const float* b, int64_t step,
                                                int64_t depth, int64_t columns, float* y) {
  for (int64_t column = 0; column < columns; ++column, b += step) {
    y[column] = sum_terms(depth, [&](auto part) { return part.read(x) * part.read(b); });
  }
}

__attribute__((flatten)) void squared_distances(const float* x, const float* b, int64_t depth,
                                                int64_t count, float* y) {
  for (int64_t row = 0; row < count; ++row, b += depth) {
    y[row] = sum_terms(depth, [&](auto part) {
      const Vector difference = part.read(x) - part.read(b);
      return difference * difference;
    });
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
