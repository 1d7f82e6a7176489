// Softmax, with the maximum subtracted before the exponential so that it cannot overflow.
#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

// The largest element's term of the sum is 1. Summing the others apart keeps a logarithm near 0
// accurate.
FERRULE_INLINE Vector smaller_term(Vector difference) {
  return hn::IfThenZeroElse(hn::Or(hn::Eq(difference, zero()), difference < splat(-87)),
                            exponential(at_least(difference, splat(-87))));
}

FERRULE_INLINE Vector largest_term(Vector difference) {
  return hn::IfThenElseZero(hn::Eq(difference, zero()), splat(1));
}

FERRULE_INLINE Vector log_of_terms(Vector smaller_terms, Vector largest_terms) {
  const Vector others = smaller_terms + (largest_terms - splat(1));
  return hn::IfThenElse(others < splat(1), log_of_one_plus(others), logarithm(others + splat(1)));
}

}  // namespace

// A NaN that the maximum misses still reaches every result, through the sum.
__attribute__((flatten)) void softmax(const SoftmaxRows& given) {
  const SoftmaxRows task = given;
  // A positive scale does not change which score is largest. So without a bias, scaling can be
  // folded into the exponential.
  const bool defers_scale = task.bias == nullptr && task.fill == nullptr && task.scale > 0;
  const Vector to_exponent = splat(defers_scale ? task.scale * kLog2E : kLog2E);
  const auto larger = [](Vector a, Vector b) { return hn::Max(a, b); };

  for_row_groups(task.rows, task.count, [&](int64_t first, int64_t rows) {
    Vector most[kRowsAtOnce];
    for (int64_t r = rows; r < kRowsAtOnce; ++r) most[r] = zero();
    for (int64_t r = 0; r < rows; ++r) {
      const float* x = task.x + (first + r) * task.step;
      float* y = task.y + (first + r) * task.step;
      const float* bias = task.bias == nullptr ? nullptr : task.bias + (first + r) * task.bias_step;
      const float* fill = task.fill == nullptr ? nullptr : task.fill + (first + r) * task.fill_step;
      const auto biased = [&](auto part) {
        Vector score = part.read(x) * splat(task.scale);
        if (fill != nullptr) {
          const Vector other = part.read(fill);
          score = hn::IfThenElse(hn::Eq(other, splat(kInfinity)), score, other);
        }
        if (bias != nullptr) score += part.read(bias);
        part.write(score, y);
        return score;
      };
      most[r] = defers_scale ? fold_terms(0, task.count, -kInfinity, larger,
                                          [&](auto part) { return part.read(x); })
                             : fold_terms(0, task.count, -kInfinity, larger, biased);
    }
    const RowNumbers shifts(fold_each(most, larger));
    const Vector inverses =
        splat(1) / sum_terms_of_rows(rows, task.count, [&](int64_t r) {
          float* y = task.y + (first + r) * task.step;
          const float* scores = defers_scale ? task.x + (first + r) * task.step : y;
          return [=, shift = shifts[r]](auto part) {
            const Vector weight = exp2_of_negative((part.read(scores) - shift) * to_exponent);
            part.write(weight, y);
            return weight;
          };
        });
    const RowNumbers factors(inverses);
    for (int64_t r = 0; r < rows; ++r) {
      if (task.factors != nullptr) {
        task.factors[first + r] = factors.numbers[r];
        continue;
      }
      float* y = task.y + (first + r) * task.step;
      const Vector factor = factors[r];
      for_each_vector(task.count, [&](auto part) { part.write(part.read(y) * factor, y); });
    }
  });
}

__attribute__((flatten)) void softmax_columns(const float* x, float* y, int64_t rows, int64_t step,
                                              int64_t columns) {
  constexpr int64_t kShortSum = 64;
  for_each_vector(columns, [&](auto part) {
    Vector most = splat(-kInfinity);
    for (int64_t r = 0; r < rows; ++r) most = hn::Max(most, part.read(x + r * step));
    Vector total = zero();
    for (int64_t r = 0; r < rows;) {
      Vector partial = zero();
      for (const int64_t end = smaller(rows, r + kShortSum); r < end; ++r) {
        const Vector weight = exp2_of_negative((part.read(x + r * step) - most) * splat(kLog2E));
        part.write(weight, y + r * step);
        partial += weight;
      }
      total += partial;
    }
    const Vector factor = splat(1) / total;
    for (int64_t r = 0; r < rows; ++r) part.write(part.read(y + r * step) * factor, y + r * step);
  });
}

__attribute__((flatten)) void log_softmax(const SoftmaxRows& given) {
  const SoftmaxRows task = given;
  const auto larger = [](Vector a, Vector b) { return hn::Max(a, b); };
  for_row_groups(task.rows, task.count, [&](int64_t first, int64_t rows) {
    const auto row = [&](int64_t r) { return task.x + (first + r) * task.step; };
    Vector most[kRowsAtOnce];
    for (int64_t r = 0; r < kRowsAtOnce; ++r) {
      most[r] = r >= rows ? zero() : fold_terms(0, task.count, -kInfinity, larger, [&](auto part) {
        return part.read(row(r));
      });
    }
    const RowNumbers shifts(fold_each(most, larger));
    const auto sum_of_terms = [&](const auto& term) {
      return sum_terms_of_rows(rows, task.count, [&](int64_t r) {
        return [&, x = row(r), shift = shifts[r]](auto part) { return term(part.read(x) - shift); };
      });
    };
    const RowNumbers logarithms(
        log_of_terms(sum_of_terms([](Vector d) { return smaller_term(d); }),
                     sum_of_terms([](Vector d) { return largest_term(d); })));
    for (int64_t r = 0; r < rows; ++r) {
      const Vector shift = shifts[r];
      const Vector rest = logarithms[r];
      for_each_vector(task.count, [&](auto part) {
        part.write(part.read(row(r)) - shift - rest, task.y + (first + r) * task.step);
      });
    }
  });
}

__attribute__((flatten)) void log_softmax_columns(const float* x, float* y, int64_t rows,
                                                  int64_t step, int64_t columns) {
  constexpr int64_t kShortSum = 64;
  for_each_vector(columns, [&](auto part) {
    Vector most = splat(-kInfinity);
    for (int64_t r = 0; r < rows; ++r) most = hn::Max(most, part.read(x + r * step));
    Vector smaller_terms = zero();
    Vector largest_terms = zero();
    for (int64_t r = 0; r < rows;) {
      Vector partial = zero();
      for (const int64_t end = smaller(rows, r + kShortSum); r < end; ++r) {
        const Vector difference = part.read(x + r * step) - most;
        partial += smaller_term(difference);
        largest_terms += largest_term(difference);
      }
      smaller_terms += partial;
    }
    const Vector rest = log_of_terms(smaller_terms, largest_terms);
    for (int64_t r = 0; r < rows; ++r)
      part.write(part.read(x + r * step) - most - rest, y + r * step);
  });
}

}  // namespace ferrule::cpu::FERRULE_TARGET
