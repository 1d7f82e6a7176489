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

constexpr int64_t kRowsAtOnce = 8;

/// Calls `body(first, rows)` for groups of rows. A reduction ends in a long dependency chain.
/// Taking several short rows through each pass together lets their chains overlap.
template <class Body>
FERRULE_INLINE void for_row_groups(int64_t rows, int64_t count, const Body& body) {
  const int64_t group = count <= 512 ? kRowsAtOnce : 2;
  for (int64_t first = 0; first < rows; first += group) body(first, smaller(group, rows - first));
}

}  // namespace ferrule::cpu::FERRULE_TARGET
