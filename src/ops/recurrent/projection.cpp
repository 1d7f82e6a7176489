#include "ops/recurrent/projection.h"

#include <algorithm>
#include <cstring>

namespace ferrule::ops {
namespace {

/// Sixteen partial sums hide the latency of addition, and keep each sum short.
template <class T>
double dot_product(const T* a, const T* b, int64_t count) {
  using Vector [[gnu::vector_size(16)]] = T;
  constexpr int64_t kWidth = 16;
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  Vector partial[kWidth / kLanes] = {};
  int64_t at = 0;
  for (; at + kWidth <= count; at += kWidth) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kWidth / kLanes; ++i) {
      Vector of_a;
      Vector of_b;
      std::memcpy(&of_a, a + at + i * kLanes, sizeof(of_a));
      std::memcpy(&of_b, b + at + i * kLanes, sizeof(of_b));
      partial[i] += of_a * of_b;
    }
  }
#pragma GCC unroll 8
  for (int64_t i = 1; i < kWidth / kLanes; ++i) partial[0] += partial[i];
  double sum = 0;
  for (int64_t i = 0; i < kLanes; ++i) sum += partial[0][i];
  for (; at < count; ++at) sum += a[at] * b[at];
  return sum;
}

}  // namespace

template <class T>
void Projection<T>::add_to(const T* x, int64_t rows, T* y, int64_t y_stride) const {
  // A block of rows stays in cache while the weights pass once.
  constexpr int64_t kBlock = 8;
  for (int64_t first = 0; first < rows; first += kBlock) {
    const int64_t last = std::min(rows, first + kBlock);
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t row = first; row < last; ++row) {
        y[row * y_stride + output] +=
            static_cast<T>(dot_product(x + row * depth, weights + output * depth, depth));
      }
    }
  }
}

template struct Projection<float>;
template struct Projection<double>;

}  // namespace ferrule::ops
