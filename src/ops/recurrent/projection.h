#pragma once

#include <cstdint>

namespace ferrule::ops {

/// A matrix with one contiguous row of `depth` weights for each of its `outputs`.
template <class T>
struct Projection {
  const T* weights;
  int64_t outputs;
  int64_t depth;

  /// The outputs [first, first + count) alone.
  Projection part(int64_t first, int64_t count) const {
    return {weights + first * depth, count, depth};
  }

  /// Multiplies each of the `rows` contiguous rows of `x` by the matrix, and adds the result to a
  /// row of `y`.
  void add_to(const T* x, int64_t rows, T* y, int64_t y_stride) const;
};

}  // namespace ferrule::ops
