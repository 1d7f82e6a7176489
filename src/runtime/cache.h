// KV caches with room to grow.
//
// A cache's length is the size of its last axis but one. A cache with spare capacity has the memory
// of a longer one, so it is not dense, and grows without moving. Only a context's state and elastic
// steps ever hold one: CacheAnalysis makes sure of that.
#pragma once

#include <cstdint>

#include "base/tensors.h"

namespace ferrule::runtime {

inline int64_t length_of(const Tensor& cache) { return cache.shape()[cache.rank() - 2]; }

/// Whether the value was made by grown(), and so may not be dense.
inline bool has_capacity(const Value& value) {
  return value.is_tensor() && TensorAccess::capacity(value.tensor()) > 0;
}

/// The length that the memory is laid out for. A dense tensor's is its length.
inline int64_t capacity_of(const Tensor& cache) {
  const int64_t capacity = TensorAccess::capacity(cache);
  return capacity > 0 ? capacity : length_of(cache);
}

/// A cache of this shape with spare capacity. It shares the memory of `past` if that has room, and
/// otherwise has new memory, into which nothing is copied. `past` may be null.
Tensor grown(const Tensor* past, DataType type, const Shape& shape);

/// The first `length` positions. They are copied only if the cache is dense.
Tensor truncated(const Tensor& cache, int64_t length);

/// A dense tensor with its own copy of the elements.
Tensor dense_copy(const Tensor& cache);

}  // namespace ferrule::runtime
