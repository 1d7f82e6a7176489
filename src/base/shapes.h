// Arithmetic on concrete shapes and indices. Nothing here allocates up to rank 8.
#pragma once

#include <cstdint>
#include <span>

#include "ferrule/shape.h"

namespace ferrule {

/// A short list of integers that is not a shape: strides, axes, an index.
using Ints = Shape;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The number of elements of `shape`. Throws if a size is negative or the product is beyond what
/// any memory could hold, so that byte counts and strides of a checked shape cannot overflow.
int64_t element_count(std::span<const int64_t> shape);

/// The product of the sizes of axes [first, last).
int64_t product(std::span<const int64_t> shape, size_t first, size_t last);

/// `rank` copies of `value`.
Ints filled(size_t rank, int64_t value);

/// The row-major strides of `shape`, in elements.
Ints strides_of(std::span<const int64_t> shape);

/// Strides that read a tensor of shape `from` as if it were broadcast to `to`.
Ints broadcast_strides(std::span<const int64_t> from, std::span<const int64_t> to);

/// Steps `index` to the next element of `shape` in row-major order; false after the last.
bool next_index(Ints& index, std::span<const int64_t> shape);

/// The dot product of an index and strides.
int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides);

/// Turns an axis that may count from the end into one in [0, rank), or throws.
size_t normalize_axis(int64_t axis, size_t rank);

}  // namespace ferrule
