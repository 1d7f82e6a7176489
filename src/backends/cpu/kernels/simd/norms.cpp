// LayerNormalization and RMSNormalization.
#include "backends/cpu/kernels/simd/folds.h"

namespace ferrule::cpu::FERRULE_TARGET {

__attribute__((flatten)) void normalize(const NormRows& given) {
  const NormRows task = given;
  const int64_t count = task.count;
  const Vector divisor = splat(static_cast<float>(count));
  for_row_groups(task.rows, count, [&](int64_t first, int64_t rows) {
    const auto row = [&](int64_t r) { return task.x + (first + r) * count; };
    const auto means_of = [&](const auto& term_of) {
      return sum_terms_of_rows(rows, count, term_of) / divisor;
    };
    // The mean is kept as a first estimate plus a correction, which avoids cancellation when it is
    // large.
    const RowNumbers rough(!task.centres ? zero() : means_of([&](int64_t r) {
      return [x = row(r)](auto part) { return part.read(x); };
    }));
    const RowNumbers correction(!task.centres ? zero() : means_of([&](int64_t r) {
      return [x = row(r), mean = rough[r]](auto part) { return part.read(x) - mean; };
    }));
    const Vector variances = means_of([&](int64_t r) {
      return [x = row(r), mean = rough[r], rest = correction[r]](auto part) {
        const Vector centred = part.read(x) - mean - rest;
        return centred * centred;
      };
    });
    const RowNumbers factors(splat(1) / hn::Sqrt(variances + splat(task.epsilon)));
    for (int64_t r = 0; r < rows; ++r) {
      const float* x = row(r);
      const Vector mean = rough[r];
      const Vector rest = correction[r];
      const Vector factor = factors[r];
      for_each_vector(count, [&](auto part) {
        part.write(hn::MulAdd((part.read(x) - mean - rest) * factor, part.read(task.scale),
                              task.shift == nullptr ? zero() : part.read(task.shift)),
                   task.y + (first + r) * count);
      });
    }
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
