// Sums, maxima, moments and weighted sums.
#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

template <class Combine>
FERRULE_INLINE void reduce_window(const WindowReduction& window, float initial,
                                  const Combine& combine) {
  const auto each_cell = [&](const auto& visit) {
    for (int64_t row = 0; row < window.rows; ++row) {
      const float* cell = window.input + row * window.row_step;
      for (int64_t column = 0; column < window.columns; ++column) {
        visit(cell + column * window.column_step);
      }
    }
  };
  const auto finish = [divisor = window.divisor](Vector total) {
    return divisor == 1 ? total : total / splat(divisor);
  };
  constexpr int kAtOnce = 4;
  int64_t at = 0;
  for (; at + kAtOnce * kLanes <= window.length; at += kAtOnce * kLanes) {
    Vector totals[kAtOnce] = {splat(initial), splat(initial), splat(initial), splat(initial)};
    each_cell([&](const float* cell) {
      FERRULE_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        totals[i] = combine(totals[i], load(cell + at + i * kLanes));
      }
    });
    FERRULE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) store(finish(totals[i]), window.output + at + i * kLanes);
  }
  for_each_vector(
      window.length,
      [&](auto part) {
        Vector total = splat(initial);
        each_cell([&](const float* cell) { total = combine(total, part.read(cell)); });
        part.write(finish(total), window.output);
      },
      at);
}

}  // namespace

__attribute__((flatten)) float sum(const float* x, int64_t count) {
  return sum_terms(count, [&](auto part) { return part.read(x); });
}

__attribute__((flatten)) void window_sum(const WindowReduction& window) {
  reduce_window(window, 0, [](Vector total, Vector x) { return total + x; });
}

__attribute__((flatten)) void window_max(const WindowReduction& window) {
  const float initial = window.rows > 0 && window.columns > 0 ? -kInfinity : -__FLT_MAX__;
  reduce_window(window, initial, [](Vector most, Vector x) { return nan_max(x, most); });
}

__attribute__((flatten)) float largest(const float* x, int64_t count) {
  const Vector most = fold_terms(
      0, count, -kInfinity, [](Vector a, Vector b) { return nan_max(b, a); },
      [&](auto part) { return part.read(x); });
  if (!hn::AllTrue(kTag, hn::Eq(most, most))) return __builtin_nanf("");
  return hn::GetLane(hn::MaxOfLanes(kTag, most));
}

__attribute__((flatten)) void arg_max_columns(const float* x, int64_t rows, int64_t step,
                                              int64_t columns, int32_t* places) {
  const hn::RebindToSigned<Tag> integers;
  const auto search = [&]<int kVectors>(auto part) {
    Vector most[kVectors];
    Vector found[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      most[v] = part.read(x + v * kLanes);
      found[v] = zero();
    }
    for (int32_t row = 1; row < rows; ++row) {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vector next = part.read(x + row * step + v * kLanes);
        const auto wins = hn::AndNot(next <= most[v], hn::Eq(most[v], most[v]));
        most[v] = hn::IfThenElse(wins, next, most[v]);
        found[v] = hn::IfThenElse(wins, hn::BitCast(kTag, hn::Set(integers, row)), found[v]);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      int32_t lanes[kLanes];
      hn::StoreU(hn::BitCast(integers, found[v]), integers, lanes);
      const int64_t at = part.at + v * kLanes;
      std::memcpy(places + at, lanes, smaller(kLanes, columns - at) * sizeof(int32_t));
    }
  };
  int64_t at = 0;
  for (; at + 4 * kLanes <= columns; at += 4 * kLanes) search.operator()<4>(Whole{at});
  for_each_vector(columns, [&](auto part) { search.operator()<1>(part); }, at);
}

__attribute__((flatten)) void blend(const float* x, const int64_t* offsets, const float* weights,
                                    int64_t taps, float* y, int64_t count) {
  const auto counting_from = [&](int64_t tap) {
    while (tap < taps && weights[tap] == 0) ++tap;
    return tap;
  };
  const int64_t first = counting_from(0);
  for (int64_t tap = first; tap < taps;) {
    const int64_t next = counting_from(tap + 1);
    const float* a = x + offsets[tap];
    const Vector of_a = splat(weights[tap]);
    const auto with_a = [&](auto part) {
      return hn::MulAdd(part.read(a), of_a, tap == first ? zero() : part.read(y));
    };
    if (next == taps) {
      for_each_vector(count, [&](auto part) { part.write(with_a(part), y); });
      return;
    }
    const float* b = x + offsets[next];
    const Vector of_b = splat(weights[next]);
    for_each_vector(
        count, [&](auto part) { part.write(hn::MulAdd(part.read(b), of_b, with_a(part)), y); });
    tap = counting_from(next + 1);
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
