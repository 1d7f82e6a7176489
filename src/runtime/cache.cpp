#include "runtime/cache.h"

#include <algorithm>

#include "base/memory.h"

namespace ferrule::runtime {
namespace {

Shape with_length(Shape shape, int64_t length) {
  shape[shape.size() - 2] = length;
  return shape;
}

Tensor cache_view(DataType type, const Shape& shape, const void* data,
                  std::shared_ptr<const void> owner, int64_t capacity) {
  Tensor cache = Tensor::view(type, shape, const_cast<void*>(data), std::move(owner));
  TensorAccess::set_capacity(cache, capacity);
  return cache;
}

Tensor resized(const Tensor& cache, const Shape& shape) {
  return cache_view(cache.type(), shape, cache.raw_data(), TensorAccess::owner(cache),
                    capacity_of(cache));
}

Tensor copy_of_first(const Tensor& cache, int64_t length) {
  Tensor copy = uninitialized(cache.type(), with_length(cache.shape(), length));
  const int64_t run = length * cache.shape().back();
  for (int64_t head = 0; head * run < copy.size(); ++head) {
    copy_elements(cache, head * capacity_of(cache) * cache.shape().back(), copy, head * run, run);
  }
  return copy;
}

}  // namespace

Tensor grown(const Tensor* past, DataType type, const Shape& shape) {
  const int64_t length = shape[shape.size() - 2];
  if (past != nullptr && TensorAccess::capacity(*past) >= std::max<int64_t>(length, 1) &&
      with_length(past->shape(), length) == shape) {
    return resized(*past, shape);
  }
  // Growing by half keeps the copying to two positions for each new one.
  constexpr int64_t kLeastRoom = 128;
  int64_t capacity = length + std::max(length / 2, kLeastRoom);
  const uint64_t bytes =
      lasting_size(element_count(with_length(shape, capacity)) * uint64_t{element_size(type)});
  const std::shared_ptr<void> memory = allocate(bytes);
  if (bytes > 0) {
    capacity =
        static_cast<int64_t>(bytes / element_size(type)) / element_count(with_length(shape, 1));
  }
  return cache_view(type, shape, memory.get(), memory, capacity);
}

Tensor truncated(const Tensor& cache, int64_t length) {
  return has_capacity(cache) ? resized(cache, with_length(cache.shape(), length))
                             : copy_of_first(cache, length);
}

Tensor dense_copy(const Tensor& cache) {
  return has_capacity(cache) ? copy_of_first(cache, length_of(cache)) : cache.clone();
}

}  // namespace ferrule::runtime
