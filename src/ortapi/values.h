// Values, and the tensors in them.
#pragma once

#include "ferrule/value_info.h"
#include "ortapi/memory_info.h"

/// Copies share their elements.
struct OrtValue {
  /// Throws if it is not one.
  const ferrule::Tensor& tensor() const;
  ferrule::Tensor& tensor();

  ferrule::Value content;
  OrtMemoryInfo place;
  /// What the model says of a sequence's items, for when there are none to look at.
  std::shared_ptr<const ferrule::ValueType> item_type;
};

namespace ferrule::ortapi {

/// A tensor whose elements are not set. Strings are always on the C++ heap, and empty.
OrtValue allocate_tensor(OrtAllocator& allocator, DataType type, const Shape& shape);

/// Between tensors of one type and shape. `gpu_id` is the GPU that either of them is on, if any.
void copy_tensor(const Tensor& from, Tensor& to, std::optional<int> gpu_id);

/// A copy in the allocator's memory.
OrtValue copy_with(OrtAllocator& allocator, const Tensor& from, std::optional<int> gpu_id);

}  // namespace ferrule::ortapi
