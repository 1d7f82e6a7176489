// The transforms of Winograd's F(2, 3) and F(4, 3), as in Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks" (2016). The points are 0, 1, -1 and infinity, and for F(4, 3) also
// 2 and -2. Each transform is applied down the columns of a tile and then along its rows.
#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

template <int kSize>
FERRULE_INLINE void transform_taps(const Vector* g, Vector* u) {
  u[kSize + 1] = g[2];
  if constexpr (kSize == 2) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
  } else {
    const Vector even = hn::MulAdd(g[2], splat(4), g[0]);
    u[0] = g[0] * splat(0.25F);
    u[1] = (g[0] + g[2] + g[1]) * splat(-1.0F / 6);
    u[2] = (g[0] + g[2] - g[1]) * splat(-1.0F / 6);
    u[3] = hn::MulAdd(g[1], splat(2), even) * splat(1.0F / 24);
    u[4] = hn::NegMulAdd(g[1], splat(2), even) * splat(1.0F / 24);
  }
}

template <int kSize>
FERRULE_INLINE void transform_data(const Vector* d, Vector* v) {
  if constexpr (kSize == 2) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  } else {
    const Vector even_1 = hn::NegMulAdd(d[2], splat(4), d[4]);
    const Vector odd_1 = hn::NegMulAdd(d[1], splat(4), d[3]);
    const Vector even_2 = d[4] - d[2];
    const Vector odd_2 = d[3] - d[1];
    v[0] = hn::MulAdd(d[0] - d[2], splat(4), even_2);
    v[1] = even_1 + odd_1;
    v[2] = even_1 - odd_1;
    v[3] = hn::MulAdd(odd_2, splat(2), even_2);
    v[4] = hn::NegMulAdd(odd_2, splat(2), even_2);
    v[5] = hn::NegMulAdd(odd_2, splat(4), d[5] - d[3]);
  }
}

template <int kSize>
FERRULE_INLINE void transform_outputs(const Vector* m, Vector* y) {
  const Vector even_1 = m[1] + m[2];
  const Vector odd_1 = m[1] - m[2];
  if constexpr (kSize == 2) {
    y[0] = m[0] + even_1;
    y[1] = odd_1 + m[3];
  } else {
    const Vector even_2 = m[3] + m[4];
    const Vector odd_2 = m[3] - m[4];
    y[0] = m[0] + even_1 + even_2;
    y[1] = hn::MulAdd(odd_2, splat(2), odd_1);
    y[2] = hn::MulAdd(even_2, splat(4), even_1);
    y[3] = hn::MulAdd(odd_2, splat(8), odd_1) + m[5];
  }
}

/// Applies `transform` (kFrom vectors to kTo) both ways. `read` and `write` take a row and a
/// column.
template <int kFrom, int kTo, class Transform, class Read, class Write>
FERRULE_INLINE void transform_tile(const Transform& transform, const Read& read,
                                   const Write& write) {
  Vector halfway[kTo][kFrom];
  Vector from[kFrom];
  Vector to[kTo];
  FERRULE_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    FERRULE_UNROLL
    for (int row = 0; row < kFrom; ++row) from[row] = read(row, column);
    transform(from, to);
    FERRULE_UNROLL
    for (int row = 0; row < kTo; ++row) halfway[row][column] = to[row];
  }
  FERRULE_UNROLL
  for (int row = 0; row < kTo; ++row) {
    transform(halfway[row], to);
    FERRULE_UNROLL
    for (int column = 0; column < kTo; ++column) write(row, column, to[column]);
  }
}

/// A bit for each position of a kSide x kSide tile that lies in the image, row after row.
template <int kSide>
FERRULE_INLINE uint64_t positions_inside(const WinogradTile& tile) {
  uint64_t columns = 0;
  uint64_t inside = 0;
  for (int i = 0; i < kSide; ++i) {
    if (tile.left + i >= 0 && tile.left + i < tile.width) columns |= 1U << i;
  }
  for (int i = 0; i < kSide; ++i) {
    if (tile.top + i >= 0 && tile.top + i < tile.height) inside |= columns << (i * kSide);
  }
  return inside;
}

template <int kSize>
__attribute__((flatten)) void transform_weights(const float* taps, int64_t tap_step, float* planes,
                                                int64_t plane_step, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    transform_tile<3, kSize + 2>(
        [](const Vector* g, Vector* u) { transform_taps<kSize>(g, u); },
        [&](int row, int column) { return load(taps + (row * 3 + column) * tap_step + at); },
        [&](int row, int column, Vector u) {
          store(u, planes + (row * (kSize + 2) + column) * plane_step + at);
        });
  }
}

template <int kSize>
__attribute__((flatten)) void transform_input(const WinogradTile tile, const float* image,
                                              float* planes) {
  constexpr int kSide = kSize + 2;
  const uint64_t inside = positions_inside<kSide>(tile);
  const int64_t row_step = tile.row_pixels * tile.pixel_step;
  const int64_t column_step = tile.column_pixels * tile.pixel_step;
  const int64_t corner = tile.top * row_step + tile.left * column_step;
  for_each_vector(tile.channels, [&](auto part) {
    float* plane = planes + part.at;
    transform_tile<kSide, kSide>(
        [](const Vector* d, Vector* v) { transform_data<kSize>(d, v); },
        [&](int row, int column) {
          if (__builtin_expect((inside >> (row * kSide + column) & 1) == 0, 0)) return zero();
          return part.read(image + (corner + row * row_step + column * column_step));
        },
        [&](int, int, Vector v) {
          store(v, plane);
          plane += tile.plane_step;
        });
  });
}

template <int kSize>
__attribute__((flatten)) void transform_output(const WinogradTile tile, const float* planes,
                                               const float* bias, const float* addend,
                                               const Epilogue epilogue, float* image) {
  const uint64_t inside = positions_inside<kSize>(tile);
  const int64_t row_step = tile.row_pixels * tile.pixel_step;
  const int64_t column_step = tile.column_pixels * tile.pixel_step;
  const int64_t corner = tile.top * row_step + tile.left * column_step;
  for_each_vector(tile.channels, [&](auto part) {
    const Vector shift = bias == nullptr ? zero() : part.read(bias);
    transform_tile<kSize + 2, kSize>(
        [](const Vector* m, Vector* y) { transform_outputs<kSize>(m, y); },
        [&](int row, int column) {
          return part.read(planes + (row * (kSize + 2) + column) * tile.plane_step);
        },
        [&](int row, int column, Vector y) {
          if (__builtin_expect((inside >> (row * kSize + column) & 1) == 0, 0)) return;
          const int64_t place = corner + row * row_step + column * column_step;
          y += shift;
          if (addend != nullptr) y += part.read(addend + place);
          part.write(epilogue(y), image + place);
        });
  });
  for (int64_t row = 0; row < smaller(kSize, tile.height - tile.top); ++row) {
    epilogue.finish(image + corner + row * row_step, tile.channels,
                    smaller(kSize, tile.width - tile.left), column_step);
  }
}

FERRULE_INLINE void sum_energies(const float* image, int64_t count, int64_t step, int64_t channels,
                                 const float* gains, float* energies) {
  constexpr int kPixels = kRowsAtOnce;
  Vector sums[kPixels];
  FERRULE_UNROLL
  for (int p = 0; p < kPixels; ++p) sums[p] = splat(kLeastPixelEnergy);
  for_each_vector(channels, [&](auto part) {
    const Vector gain = part.read(gains);
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      const Vector x = part.read(image + smaller(p, count - 1) * step) * gain;
      accumulate(sums[p], x, x);
    }
  });
  const Vector totals = sums_of_each(sums);
  count == kLanes ? store(totals, energies) : store_some(totals, energies, count);
}

}  // namespace

__attribute__((flatten)) void pixel_energies(const float* image, int64_t pixels, int64_t step,
                                             int64_t channels, const float* gains,
                                             float* energies) {
  for (int64_t at = 0; at < pixels; at += kRowsAtOnce) {
    sum_energies(image + at * step, smaller(kRowsAtOnce, pixels - at), step, channels, gains,
                 energies + at);
  }
}

void winograd_weights(int size, const float* taps, int64_t tap_step, float* planes,
                      int64_t plane_step, int64_t count) {
  (size == 2 ? transform_weights<2> : transform_weights<4>)(taps, tap_step, planes, plane_step,
                                                            count);
}

void winograd_input(const WinogradTile& tile, const float* image, float* planes) {
  (tile.size == 2 ? transform_input<2> : transform_input<4>)(tile, image, planes);
}

void winograd_output(const WinogradTile& tile, const float* planes, const float* bias,
                     const float* addend, const Activation& activation, float* image) {
  (tile.size == 2 ? transform_output<2> : transform_output<4>)(tile, planes, bias, addend,
                                                               Epilogue(activation), image);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
