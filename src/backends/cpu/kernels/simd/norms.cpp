// LayerNormalization and RMSNormalization.
#include "backends/cpu/kernels/simd/folds.h"

namespace ferrule::cpu::FERRULE_TARGET {

__attribute__((flatten)) void normalize(const NormRows& given) {
  const NormRows task = given;
  const int64_t count = task.count;
  const auto mean_of = [&](const auto& term) {
    return sum_terms(count, term) / static_cast<float>(count);
  };
  for_row_groups(task.rows, count, [&](int64_t first, int64_t rows) {
    const auto each_row = [&](const auto& visit) {
      for (int64_t r = 0; r < rows; ++r) visit(r, task.x + (first + r) * count);
    };
    // The mean is kept as a first estimate plus a correction, which avoids cancellation when it is
    // large.
    float rough[kRowsAtOnce] = {};
    float correction[kRowsAtOnce] = {};
    float factors[kRowsAtOnce];
    if (task.centres) {
      each_row([&](int64_t r, const float* x) {
        rough[r] = mean_of([&](auto part) { return part.read(x); });
      });
      each_row([&](int64_t r, const float* x) {
        const Vector mean = splat(rough[r]);
        correction[r] = mean_of([&](auto part) { return part.read(x) - mean; });
      });
    }
    each_row([&](int64_t r, const float* x) {
      const Vector mean = splat(rough[r]);
      const Vector rest = splat(correction[r]);
      const float variance = mean_of([&](auto part) {
        const Vector centred = part.read(x) - mean - rest;
        return centred * centred;
      });
      factors[r] = 1 / __builtin_sqrtf(variance + task.epsilon);
    });
    each_row([&](int64_t r, const float* x) {
      const Vector mean = splat(rough[r]);
      const Vector rest = splat(correction[r]);
      const Vector factor = splat(factors[r]);
      for_each_vector(count, [&](auto part) {
        part.write(hn::MulAdd((part.read(x) - mean - rest) * factor, part.read(task.scale),
                              task.shift == nullptr ? zero() : part.read(task.shift)),
                   task.y + (first + r) * count);
      });
    });
  });
}

__attribute__((flatten)) void column_moments(const float* x, int64_t rows, int64_t columns,
                                             float* sums, float* squares) {
  for_each_vector(columns, [&](auto part) {
    const Vector centre = part.read(x);
    Vector sum[2] = {zero(), zero()};
    Vector square[2] = {zero(), zero()};
    const auto take = [&](int64_t row, int which) {
      const Vector difference = part.read(x + row * columns) - centre;
      sum[which] += difference;
      square[which] = hn::MulAdd(difference, difference, square[which]);
    };
    int64_t row = 0;
    for (; row + 2 <= rows; row += 2) {
      take(row, 0);
      take(row + 1, 1);
    }
    if (row < rows) take(row, 0);
    part.write(sum[0] + sum[1], sums);
    part.write(square[0] + square[1], squares);
  });
}

}  // namespace ferrule::cpu::FERRULE_TARGET
