// Strided copies and transposes.
#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

using QuadTag = hn::Full128<float>;
using Quad = hn::Vec<QuadTag>;
constexpr QuadTag kQuadTag;

FERRULE_INLINE const uint8_t* element_at(const void* base, int64_t index) {
  return static_cast<const uint8_t*>(base) + index * static_cast<int64_t>(sizeof(float));
}

template <class D>
FERRULE_INLINE hn::Vec<D> load_unaligned(D tag, const void* base, int64_t index) {
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, D>(), element_at(base, index)));
}

FERRULE_INLINE void transpose_quads(const void* from, int64_t from_step, float* to,
                                    int64_t to_step) {
  Quad rows[4];
  FERRULE_UNROLL
  for (int i = 0; i < 4; ++i) rows[i] = load_unaligned(kQuadTag, from, i * from_step);
  const Quad low_even = hn::InterleaveLower(kQuadTag, rows[0], rows[2]);
  const Quad low_odd = hn::InterleaveLower(kQuadTag, rows[1], rows[3]);
  const Quad high_even = hn::InterleaveUpper(kQuadTag, rows[0], rows[2]);
  const Quad high_odd = hn::InterleaveUpper(kQuadTag, rows[1], rows[3]);
  hn::StoreU(hn::InterleaveLower(kQuadTag, low_even, low_odd), kQuadTag, to);
  hn::StoreU(hn::InterleaveUpper(kQuadTag, low_even, low_odd), kQuadTag, to + to_step);
  hn::StoreU(hn::InterleaveLower(kQuadTag, high_even, high_odd), kQuadTag, to + 2 * to_step);
  hn::StoreU(hn::InterleaveUpper(kQuadTag, high_even, high_odd), kQuadTag, to + 3 * to_step);
}

void transpose_singly(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
                      int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + column * to_step + row, element_at(from, row * from_step + column),
                  sizeof(float));
    }
  }
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// Up to 16 rows and columns. Each round of shuffles rotates an element's index by one bit.
FERRULE_INLINE void transpose_vectors(const void* from, int64_t from_step, float* to,
                                      int64_t to_step, int64_t rows, int64_t columns) {
  const __mmask16 read = hn::FirstN(kTag, columns).raw;
  Vector now[kLanes];
  FERRULE_UNROLL
  for (int r = 0; r < kLanes; ++r) {
    now[r] =
        r < rows ? Vector{_mm512_maskz_loadu_ps(read, element_at(from, r * from_step))} : zero();
  }
  FERRULE_UNROLL
  for (int round = 1; round < kLanes; round *= 2) {
    Vector next[kLanes];
    FERRULE_UNROLL
    for (int r = 0; r < kLanes / 2; ++r) {
      next[r] = hn::ConcatEven(kTag, now[2 * r + 1], now[2 * r]);
      next[r + kLanes / 2] = hn::ConcatOdd(kTag, now[2 * r + 1], now[2 * r]);
    }
    FERRULE_UNROLL
    for (int r = 0; r < kLanes; ++r) now[r] = next[r];
  }
  FERRULE_UNROLL
  for (int r = 0; r < kLanes; ++r) {
    if (r < columns) store_some(now[r], to + r * to_step, rows);
  }
}

__attribute__((noinline)) void transpose_by_vectors(const void* from, int64_t from_step, float* to,
                                                    int64_t to_step, int64_t rows,
                                                    int64_t columns) {
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const void* corner = element_at(from, row * from_step + column);
      float* place = to + column * to_step + row;
      if (row + kLanes <= rows && column + kLanes <= columns) {
        transpose_vectors(corner, from_step, place, to_step, kLanes, kLanes);
      } else {
        transpose_vectors(corner, from_step, place, to_step, smaller(kLanes, rows - row),
                          smaller(kLanes, columns - column));
      }
    }
  }
}
#endif

}  // namespace

void copy(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
          int64_t columns) {
  if (columns == 1 && from_step == 0 && to_step == 1 && rows > 0) {
    float element = 0;
    std::memcpy(&element, from, sizeof(float));
    return for_each_vector(rows, [&](auto part) { part.write(splat(element), to); });
  }
  if (columns == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * to_step, element_at(from, row * from_step), sizeof(float));
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row, to += to_step) {
    const uint8_t* source = element_at(from, row * from_step);
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes) store(load_unaligned(kTag, source, at), to + at);
    FERRULE_UNROLL
    for (int size = kLanes / 2; size > 0; size /= 2) {
      if ((columns & size) == 0) continue;
      std::memcpy(to + at, element_at(source, at), size * sizeof(float));
      at += size;
    }
  }
}

void transpose(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // A partial tile costs as much as a whole one.
  if (3 * rows * columns > 2 * ((rows + 15) & ~15) * ((columns + 15) & ~15))
    return transpose_by_vectors(from, from_step, to, to_step, rows, columns);
#endif
  int64_t done_columns = 0;
  if (rows == 3 && to_step == 3) {  // The planes of a colour picture.
    for (; done_columns + kLanes <= columns; done_columns += kLanes) {
      hn::StoreInterleaved3(load_unaligned(kTag, from, done_columns),
                            load_unaligned(kTag, from, from_step + done_columns),
                            load_unaligned(kTag, from, 2 * from_step + done_columns), kTag,
                            to + 3 * done_columns);
    }
  } else {
    // Bands of 16 rows fill whole cache lines of the result.
    const int64_t done_rows = rows / 4 * 4;
    done_columns = columns / 4 * 4;
    for (int64_t band = 0; band < done_rows; band += 16) {
      for (int64_t column = 0; column < done_columns; column += 4) {
        for (int64_t row = band; row < smaller(band + 16, done_rows); row += 4) {
          transpose_quads(element_at(from, row * from_step + column), from_step,
                          to + column * to_step + row, to_step);
        }
      }
    }
    if (done_rows < rows) {
      transpose_singly(element_at(from, done_rows * from_step), from_step, to + done_rows, to_step,
                       rows - done_rows, done_columns);
    }
  }
  if (done_columns < columns) {
    transpose_singly(element_at(from, done_columns), from_step, to + done_columns * to_step,
                     to_step, rows, columns - done_columns);
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
