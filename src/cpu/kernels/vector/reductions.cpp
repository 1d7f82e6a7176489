#include "cpu/kernels/vector/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// The sum of `term(part)` over a row. Short partial sums keep long rows accurate, and several of
/// them at once hide the latency of an addition.
template <class Term>
FERRULE_INLINE double sum_terms(int64_t count, const Term& term) {
  constexpr int kAtOnce = 4;
  constexpr int64_t kBlock = 64 * kAtOnce * kLanes;
  double total = 0;
  for (int64_t at = 0; at < count;) {
    const int64_t end = smaller(count, at + kBlock);
    Vector sums[kAtOnce] = {zero(), zero(), zero(), zero()};
    for (; at + kAtOnce * kLanes <= end; at += kAtOnce * kLanes) {
      FERRULE_UNROLL
      for (int i = 0; i < kAtOnce; ++i) sums[i] += term(Whole{at + i * kLanes});
    }
    for_each_vector(end, [&](auto part) { sums[0] += part.or_else(term(part), zero()); }, at);
    total += sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
    at = end;
  }
  return total;
}

template <class Combine>
FERRULE_INLINE void reduce_grid(const GridReduction& grid, float initial, const Combine& combine) {
  const auto each_cell = [&](const auto& visit) {
    for (int64_t row = 0; row < grid.rows; ++row) {
      const float* cell = grid.input + row * grid.row_step;
      for (int64_t column = 0; column < grid.columns; ++column) {
        visit(cell + column * grid.column_step);
      }
    }
  };
  const Vector scale = splat(grid.scale);
  constexpr int kAtOnce = 4;
  int64_t at = 0;
  for (; at + kAtOnce * kLanes <= grid.length; at += kAtOnce * kLanes) {
    Vector totals[kAtOnce] = {splat(initial), splat(initial), splat(initial), splat(initial)};
    each_cell([&](const float* cell) {
      FERRULE_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        totals[i] = combine(totals[i], load(cell + at + i * kLanes));
      }
    });
    FERRULE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) store(totals[i] * scale, grid.output + at + i * kLanes);
  }
  for_each_vector(
      grid.length,
      [&](auto part) {
        Vector total = splat(initial);
        each_cell([&](const float* cell) { total = combine(total, part.read(cell)); });
        part.write(total * scale, grid.output);
      },
      at);
}

}  // namespace

__attribute__((flatten)) float sum(const float* x, int64_t count) {
  return static_cast<float>(sum_terms(count, [&](auto part) { return part.read(x); }));
}

__attribute__((flatten)) void grid_sum(const GridReduction& grid) {
  reduce_grid(grid, 0, [](Vector total, Vector x) { return total + x; });
}

__attribute__((flatten)) void grid_max(const GridReduction& grid) {
  const float initial = grid.rows > 0 && grid.columns > 0 ? -kInfinity : -__FLT_MAX__;
  reduce_grid(grid, initial, [](Vector most, Vector x) { return nan_max(x, most); });
}

__attribute__((flatten)) void softmax(const float* x, float scale, const float* bias, float* y,
                                      int64_t count) {
  // A NaN that the maximum misses still reaches every result, through the sum.
  Vector most = splat(-kInfinity);
  for_each_vector(count, [&](auto part) {
    Vector score = part.read(x) * splat(scale);
    if (bias != nullptr) score += part.read(bias);
    part.write(score, y);
    most = hn::Max(most, part.or_else(score, most));
  });
  most = hn::MaxOfLanes(kTag, most);
  const double total = sum_terms(count, [&](auto part) {
    const Vector weight = exp_of_negative(part.read(y) - most);
    part.write(weight, y);
    return weight;
  });
  const Vector factor = splat(static_cast<float>(1 / total));
  for_each_vector(count, [&](auto part) { part.write(part.read(y) * factor, y); });
}

__attribute__((flatten)) void normalize(const float* x, const float* scale, const float* shift,
                                        float epsilon, bool centre, float* y, int64_t count) {
  const auto mean_of = [&](const auto& term) { return sum_terms(count, term) / count; };
  // The mean is kept as a rough part and a correction, so that a large one does not cancel.
  Vector rough = zero();
  Vector correction = zero();
  if (centre) {
    rough = splat(static_cast<float>(mean_of([&](auto part) { return part.read(x); })));
    correction =
        splat(static_cast<float>(mean_of([&](auto part) { return part.read(x) - rough; })));
  }
  const auto centred = [&](auto part) { return part.read(x) - rough - correction; };
  const double variance = mean_of([&](auto part) { return centred(part) * centred(part); });
  const Vector factor = splat(static_cast<float>(1 / __builtin_sqrt(variance + epsilon)));
  for_each_vector(count, [&](auto part) {
    part.write(hn::MulAdd(centred(part) * factor, part.read(scale),
                          shift == nullptr ? zero() : part.read(shift)),
               y);
  });
}

}  // namespace ferrule::cpu::FERRULE_TARGET
