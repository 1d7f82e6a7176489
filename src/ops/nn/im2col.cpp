#include "ops/nn/im2col.h"

#include <algorithm>
#include <cstring>

namespace ferrule::ops {

void locate_taps(const Window& window, int64_t first, int64_t* offsets) {
  const size_t rank = window.rank();
  const int64_t positions = product(window.output, 0, rank);
  for (int64_t i = 0; i < kTileWidth; ++i) {
    // Builds the offsets one axis at a time, starting from the last axis.
    int64_t* column = offsets + i;
    column[0] = first + i < positions ? 0 : -1;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t rest = first + i;
    for (size_t axis = rank; axis-- > 0;) {
      const int64_t size = window.input[axis];
      const int64_t start = window.position(axis, rest % window.output[axis], 0);
      const int64_t dilation = window.dilations[axis];
      for (int64_t tap = window.kernel[axis]; tap-- > 0;) {
        const int64_t at = start + tap * dilation;
        for (int64_t later = 0; later < taps; ++later) {
          const int64_t offset = column[later * kTileWidth];
          column[(tap * taps + later) * kTileWidth] =
              at < 0 || at >= size || offset < 0 ? -1 : offset + at * stride;
        }
      }
      rest /= window.output[axis];
      taps *= window.kernel[axis];
      stride *= size;
    }
  }
}

template <class T>
std::array<double, kTileWidth> multiply_tile(const T* weights, const T* tile, int64_t depth) {
  // Every processor has SIMD vectors of this size, but compilers do not reliably auto-vectorize at
  // -O2.
  using Vector [[gnu::vector_size(16)]] = T;
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  constexpr int64_t kVectors = kTileWidth / kLanes;
  // Blocked summation: short runs are summed in T, and their totals in double.
  constexpr int64_t kRun = 64;
  std::array<double, kTileWidth> sums{};
  for (int64_t start = 0; start < depth; start += kRun) {
    Vector partial[kVectors] = {};
    const int64_t end = std::min(depth, start + kRun);
    for (int64_t row = start; row < end; ++row) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kVectors; ++i) {
        Vector operands;
        std::memcpy(&operands, tile + row * kTileWidth + i * kLanes, sizeof(operands));
        partial[i] += operands * weights[row];
      }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kTileWidth; ++i) sums[i] += partial[i / kLanes][i % kLanes];
  }
  return sums;
}

template std::array<double, kTileWidth> multiply_tile(const float*, const float*, int64_t);
template std::array<double, kTileWidth> multiply_tile(const double*, const double*, int64_t);

}  // namespace ferrule::ops
