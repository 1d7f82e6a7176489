// What the library does with tensors and values beyond their public interface.
#pragma once

#include <cstdint>
#include <memory>

#include "base/shapes.h"
#include "ferrule/value.h"

namespace ferrule {

struct TensorAccess {
  /// What keeps the elements alive; null for memory that is only borrowed.
  static const std::shared_ptr<const void>& owner(const Tensor& tensor) { return tensor.owner_; }
  /// Points a borrowing tensor at other memory.
  static void repoint(Tensor& tensor, void* data) { tensor.data_ = data; }
  /// 0 for a dense tensor; see runtime/cache.h.
  static int64_t capacity(const Tensor& tensor) { return tensor.capacity_; }
  static void set_capacity(Tensor& tensor, int64_t capacity) { tensor.capacity_ = capacity; }
};

/// A new tensor whose elements are not set (strings are empty).
Tensor uninitialized(DataType type, Shape shape);

template <class T>
Tensor scalar_tensor(const T& value) {
  return Tensor::from<T>({}, {value});
}

/// An int64 tensor of rank 1.
Tensor int64_tensor(std::span<const int64_t> elements);

/// Returns `value` if it owns its memory, and otherwise a copy that does. Call this before storing
/// an input beyond the current call, as a sequence or a loop's state does.
Value retained(const Value& value);

/// A copy that shares no memory with `value`. Maps that own their elements are shared, because a
/// map never changes.
Value deep_copy(const Value& value);

/// Copies `count` elements between tensors of one type, strings included. Offsets are in elements.
void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset,
                   int64_t count);

/// Copies a box of the given shape between tensors of one type, with any strides on either side:
/// zero to repeat, negative to reverse. Offsets and strides are in elements and are not checked.
void copy_strided(const Tensor& from, int64_t from_offset, const Ints& from_strides, Tensor& to,
                  int64_t to_offset, const Ints& to_strides, const Shape& shape);

/// Whether the tensors have the same type, shape and bits.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace ferrule
