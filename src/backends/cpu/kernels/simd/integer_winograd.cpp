// Winograd convolution F(4x4, 3x3), after Lavin and Gray (2016), in exact integer arithmetic.
//
// The fractions of the filter transform move to the output transform, so transformed inputs and
// weights are integers that fit int16: they grow at most 100 and 49 times. Their products overflow
// int32, but all that follows is exact modulo 2^32. Each output comes out as 9 * 2^s times the true
// sum, with s at most 6. Nine has an inverse modulo 2^32, so any sum of 26 bits can be recovered.
#include "backends/cpu/kernels/simd/low_precision_vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

constexpr int64_t kPlanes = IntegerWinogradBlock::kPlanes;

template <class V>
FERRULE_INLINE V times2(V x) {
  return x + x;
}

template <class V>
FERRULE_INLINE V times4(V x) {
  return hn::ShiftLeft<2>(x);
}

/// B^T, along one axis.
FERRULE_INLINE void transform_pixels(const Int16s (&d)[6], Int16s (&v)[6]) {
  const Int16s even = d[4] - d[2];
  const Int16s odd = d[3] - d[1];
  const Int16s far_even = d[4] - times4(d[2]);
  const Int16s far_odd = d[3] - times4(d[1]);
  v[0] = times4(d[0] - d[2]) + even;
  v[1] = far_even + far_odd;
  v[2] = far_even - far_odd;
  v[3] = even + times2(odd);
  v[4] = even - times2(odd);
  v[5] = d[5] - d[3] - times4(odd);
}

/// G along one axis, without the factors of its rows: 1/4, -1/6, -1/6, 1/24, 1/24 and 1.
FERRULE_INLINE void transform_taps(Int16s g0, Int16s g1, Int16s g2, Int16s (&u)[6]) {
  const Int16s ends = g0 + g2;
  const Int16s far_ends = g0 + times4(g2);
  u[0] = g0;
  u[1] = ends + g1;
  u[2] = ends - g1;
  u[3] = far_ends + times2(g1);
  u[4] = far_ends - times2(g1);
  u[5] = g2;
}

/// transform_sums() multiplies each output by 3 and by 2 to this power.
constexpr int kOutputShifts[4] = {3, 2, 1, 1};

/// A^T with the factors of G, along one axis.
FERRULE_INLINE void transform_sums(const Words (&m)[6], Words (&y)[4]) {
  const Words near_sum = m[1] + m[2];
  const Words near_difference = m[1] - m[2];
  const Words far_sum = m[3] + m[4];
  const Words far_difference = m[3] - m[4];
  y[0] = times4(m[0] - near_sum) + times2(m[0]) + far_sum;
  y[1] = far_difference - times2(near_difference);
  y[2] = far_sum - near_sum;
  y[3] = times4(m[5]) + times2(m[5] + far_difference) - near_difference;
}

/// The bytes from one plane of transformed weights to the next.
template <int kVectors>
int64_t weight_plane_step(const IntegerWinogradBlock& block) {
  return block.words * kVectors * kLanes * 4 + IntegerWinogradBlock::kPlaneGap;
}

template <int kVectors>
void transform_panel(const IntegerWinogradBlock& block) {
  const int64_t plane_step = weight_plane_step<kVectors>(block);
  const int64_t tap_step = block.tap_step;
  const int32_t* offsets = block.weight_offsets;
  for (int64_t i = 0, count = block.words * kVectors; i < count; ++i) {
    const std::byte* from = block.b + i * 2 * kLanes;
    const Int16s offset =
        offsets == nullptr ? hn::Zero(kInt16Tag) : load_int16(offsets + i % kVectors * kLanes);
    Int16s rows[3][6];
    FERRULE_UNROLL
    for (int y = 0; y < 3; ++y, from = opaque(from + 3 * tap_step)) {
      transform_taps(load_int8_pairs(from) + offset, load_int8_pairs(from + tap_step) + offset,
                     load_int8_pairs(from + 2 * tap_step) + offset, rows[y]);
    }
    std::byte* to = block.transformed_b + i * 4 * kLanes;
    FERRULE_UNROLL
    for (int x = 0; x < 6; ++x) {
      Int16s u[6];
      transform_taps(rows[0][x], rows[1][x], rows[2][x], u);
      FERRULE_UNROLL
      for (int y = 0; y < 6; ++y, to = opaque(to + plane_step)) {
        hn::StoreU(u[y], kInt16Tag, reinterpret_cast<int16_t*>(to));
      }
    }
  }
}

/// Multiplies `rows` tiles by the weights, plane by plane. Each tile's sums are stored together.
template <int kRows, int kVectors, bool kVnni>
__attribute__((flatten)) void multiply_planes(const IntegerWinogradBlock& block, int64_t rows,
                                              const std::byte* tiles, uintptr_t ahead,
                                              int64_t prefetch_step, float* products) {
  if constexpr (kRows > 1) {
    if (rows < kRows) {
      return multiply_planes<kRows - 1, kVectors, kVnni>(block, rows, tiles, ahead, prefetch_step,
                                                         products);
    }
  }
  constexpr int kWidth = kVectors * kLanes;
  constexpr int kSteps = HWY_ARCH_WASM ? 1 : 4;
  const std::byte* a[kRows];
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) a[r] = tiles + r * block.tile_step;
  const auto* b = reinterpret_cast<const float*>(block.transformed_b);
  for (int64_t plane = 0; plane < kPlanes; ++plane, b += IntegerWinogradBlock::kPlaneGap / 4) {
    Vector sums[kRows][kVectors];
    FERRULE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = zero();
    const auto multiply_add = [&](int steps) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int step = 0; step < steps; ++step) {
        Vector weights[kVectors];
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = load(b + step * kWidth + v * kLanes);
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          float pair = 0;
          std::memcpy(&pair, a[r] + 4 * step, 4);
          FERRULE_UNROLL
          for (int v = 0; v < kVectors; ++v)
            accumulate_pairs<kVnni>(sums[r][v], splat(pair), weights[v]);
        }
      }
      b = opaque(b + steps * kWidth);
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) a[r] = opaque(a[r] + 4 * steps);
    };
    auto left = opaque(static_cast<intptr_t>(block.words));
    for (; left >= kSteps; left = opaque(left - kSteps), ahead += prefetch_step) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (!HWY_ARCH_WASM) __builtin_prefetch(reinterpret_cast<const char*>(ahead), 0, 2);
      multiply_add(kSteps);
    }
    for (; left > 0; --left) multiply_add(1);
    FERRULE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      store(sums[i / kVectors][i % kVectors], products + (i * kPlanes + plane) * kLanes);
    }
  }
}

/// Turns one vector of each plane into a tile's 4x4 sums, whose rows are `row_step` apart.
void transform_products(const float* products, float* sums, int64_t row_step, bool adds) {
  constexpr int32_t kInverseOfNine = 0x38E38E39;
  Words columns[4][6];
  FERRULE_UNROLL
  for (int x = 0; x < 6; ++x) {
    Words m[6];
    Words column[4];
    FERRULE_UNROLL
    for (int y = 0; y < 6; ++y) m[y] = as_words(load(products + (6 * x + y) * kLanes));
    transform_sums(m, column);
    FERRULE_UNROLL
    for (int y = 0; y < 4; ++y) columns[y][x] = column[y];
  }
  FERRULE_UNROLL
  for (int y = 0; y < 4; ++y, sums += row_step) {
    Words row[4];
    transform_sums(columns[y], row);
    FERRULE_UNROLL
    for (int x = 0; x < 4; ++x) {
      Words sum = hn::ShiftRightSame(row[x] * hn::Set(kWordTag, kInverseOfNine),
                                     kOutputShifts[y] + kOutputShifts[x]);
      float* to = sums + x * kChunkColumns;
      if (adds) sum = sum + as_words(load(to));
      store(as_floats(sum), to);
    }
  }
}

template <int kVectors>
void multiply_panel(const IntegerWinogradBlock& block) {
  if constexpr (kVectors > 1) {
    if (block.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(block);
  }
  constexpr int kMr = DefaultTile::kMr;
  transform_panel<kVectors>(block);
  alignas(64) float products[kMr * kVectors * kPlanes * kLanes];
  const int64_t groups = (block.tile_count + kMr - 1) / kMr;
  // Each group of tiles prefetches its share. Four words of the 36 planes span a word of each tap.
  const int64_t prefetch_step = (2 * kChunkColumns + groups - 1) / groups;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = block.tile_count * group / groups;
    const int64_t rows = block.tile_count * (group + 1) / groups - first;
    (block.has_vnni ? multiply_planes<kMr, kVectors, FERRULE_AVX512>
                    : multiply_planes<kMr, kVectors, false>)(block, rows,
                                                             block.tiles + first * block.tile_step,
                                                             block.ahead + group * prefetch_step *
                                                                               9 * block.words,
                                                             prefetch_step, products);
    for (int64_t i = 0; i < rows * kVectors; ++i) {
      transform_products(
          products + i * kPlanes * kLanes,
          block.sums + (first + i / kVectors) * 4 * kChunkColumns + i % kVectors * kLanes,
          block.tile_count * 4 * kChunkColumns, block.adds_to_sums);
    }
  }
}

template <bool kIsInside>
__attribute__((flatten)) void transform_tile(const IntegerWinogradTile& given, int16_t* planes) {
  // A copy, because the stores may alias the original and would force reloads.
  const IntegerWinogradTile tile = given;
  constexpr int64_t kCount = 2 * kLanes;
  const hn::Rebind<uint8_t, Int16Tag> bytes;
  const Int16s padding = hn::Set(kInt16Tag, tile.padding);
  for (int64_t next = 0; next < tile.channels; next += kCount) {
    // The last vector overlaps the one before it.
    const int64_t channel = smaller(next, tile.channels - kCount);
    Int16s columns[6][6];
    FERRULE_UNROLL
    for (int y = 0; y < 6; ++y) {
      Int16s d[6];
      Int16s row[6];
      FERRULE_UNROLL
      for (int x = 0; x < 6; ++x) {
        const int64_t top = tile.top + y;
        const int64_t left = tile.left + x;
        const int64_t at = (top * tile.width + left) * tile.pixel_step + channel;
        d[x] = kIsInside || (top >= 0 && top < tile.height && left >= 0 && left < tile.width)
                   ? hn::PromoteTo(kInt16Tag, hn::LoadU(bytes, tile.image + at))
                   : padding;
      }
      transform_pixels(d, row);
      FERRULE_UNROLL
      for (int x = 0; x < 6; ++x) columns[x][y] = row[x];
    }
    int16_t* to = planes + channel;
    FERRULE_UNROLL
    for (int x = 0; x < 6; ++x) {
      Int16s v[6];
      transform_pixels(columns[x], v);
      // Only row 1 of B^T has a sum that is not zero, -6, so centring changes only this plane.
      if (x == 1) v[1] = v[1] - hn::Set(kInt16Tag, 36 * IntegerWinogradTile::kCentre);
      FERRULE_UNROLL
      for (int y = 0; y < 6; ++y, to = opaque(to + tile.channels)) hn::StoreU(v[y], kInt16Tag, to);
    }
  }
}

}  // namespace

void integer_winograd_input(const IntegerWinogradTile& tile, int16_t* planes) {
  const bool is_inside =
      tile.top >= 0 && tile.left >= 0 && tile.top + 6 <= tile.height && tile.left + 6 <= tile.width;
  (is_inside ? transform_tile<true> : transform_tile<false>)(tile, planes);
}

void integer_winograd_multiply(const IntegerWinogradBlock& block) {
  static_assert(DefaultTile::kNrVectors == kChunkVectors);
  multiply_panel<DefaultTile::kNrVectors>(block);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
