// Reducing a row to one value.
#pragma once

#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {

/// Combines `term(part)` over [at, end) of a row, lane by lane. Several totals at once hide the
/// latency of `combine`.
template <class Combine, class Term>
FERRULE_INLINE Vector fold_terms(int64_t at, int64_t end, float neutral, const Combine& combine,
                                 const Term& term) {
  constexpr int kAtOnce = 4;
  Vector totals[kAtOnce] = {splat(neutral), splat(neutral), splat(neutral), splat(neutral)};
  for (; at + kAtOnce * kLanes <= end; at += kAtOnce * kLanes) {
    FERRULE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) totals[i] = combine(totals[i], term(Whole{at + i * kLanes}));
  }
  for_each_vector(
      end,
      [&](auto part) { totals[0] = combine(totals[0], part.or_else(term(part), splat(neutral))); },
      at);
  return combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
}

/// The sum of `term(part)` over a row. Short partial sums keep long rows accurate.
template <class Term>
FERRULE_INLINE float sum_terms(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 256 * kLanes;
  double total = 0;
  for (int64_t at = 0; at < count; at += kBlock) {
    const float part = sum_of(fold_terms(
        at, smaller(count, at + kBlock), 0, [](Vector a, Vector b) { return a + b; }, term));
    if (count <= kBlock) return part;
    total += part;
  }
  return static_cast<float>(total);
}

/// A reduction ends in a long dependency chain across the lanes. Several rows share one.
constexpr int kRowsAtOnce = kLanes < 8 ? kLanes : 8;

/// Lane r of the result combines the lanes of `rows[r]`, in an order that is the same for each r.
template <class Combine>
FERRULE_INLINE Vector fold_each(const Vector (&rows)[kRowsAtOnce], const Combine& combine) {
  const auto pairs = [&](Vector low, Vector high) __attribute__((always_inline)) {
    return combine(hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low));
  };
  Vector all = pairs(pairs(rows[0], rows[1]), pairs(rows[2], rows[3]));
  if constexpr (kRowsAtOnce == 8) {
    all = pairs(all, pairs(pairs(rows[kRowsAtOnce - 4], rows[kRowsAtOnce - 3]),
                           pairs(rows[kRowsAtOnce - 2], rows[kRowsAtOnce - 1])));
  }
  return kLanes > kRowsAtOnce ? pairs(all, all) : all;
}

FERRULE_INLINE Vector sums_of_each(const Vector (&rows)[kRowsAtOnce]) {
  return fold_each(rows, [](Vector a, Vector b) { return a + b; });
}

/// Reverses the bits of the lanes' numbers. sums_of_each() then adds them in the order of sum_of().
FERRULE_INLINE Vector in_order_of_sum(Vector lanes) {
  int32_t order[kLanes];
  FERRULE_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    order[i] = ((i & 1) << 3 | (i & 2) << 1 | (i & 4) >> 1 | (i & 8) >> 3) / (16 / kLanes);
  }
  return hn::TableLookupLanes(lanes, hn::SetTableIndices(kTag, order));
}

/// A number for each of some rows.
struct RowNumbers {
  explicit RowNumbers(Vector lanes) { store(lanes, numbers); }
  FERRULE_INLINE Vector operator[](int64_t row) const { return splat(numbers[row]); }
  float numbers[kLanes];
};

/// Lane r of the result is the sum of `term_of(r)(part)` over a row, for r below `rows`.
template <class TermOf>
FERRULE_INLINE Vector sum_terms_of_rows(int64_t rows, int64_t count, const TermOf& term_of) {
  constexpr int64_t kBlock = 256 * kLanes;
  Vector sums[kRowsAtOnce];
  for (int64_t r = 0; r < kRowsAtOnce; ++r) {
    sums[r] = zero();
    // Short partial sums keep long rows accurate. What each addition loses is added to the next.
    Vector lost = zero();
    for (int64_t at = 0; r < rows && at < count; at += kBlock) {
      const Vector part = fold_terms(
          at, smaller(count, at + kBlock), 0, [](Vector a, Vector b) { return a + b; }, term_of(r));
      if (at == 0) {
        sums[r] = part;
        continue;
      }
      const Vector total = sums[r] + (part + lost);
      lost = hn::IfThenElseZero(hn::Abs(total) < splat(kInfinity), part + lost - (total - sums[r]));
      sums[r] = total;
    }
    sums[r] = in_order_of_sum(sums[r]);
  }
  return sums_of_each(sums);
}

/// Calls `body(first, rows)` for groups of rows that the L1 cache holds.
template <class Body>
FERRULE_INLINE void for_row_groups(int64_t rows, int64_t count, const Body& body) {
  const int64_t group = count <= 512 ? kRowsAtOnce : 2;
  for (int64_t first = 0; first < rows; first += group) body(first, smaller(group, rows - first));
}

}  // namespace ferrule::cpu::FERRULE_TARGET
