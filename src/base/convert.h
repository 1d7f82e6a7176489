// Conversion between numeric element types.
#pragma once

#include <cstdint>

#include "ferrule/tensor.h"

namespace ferrule {

/// Converts `count` elements as ONNX's Cast does: floats round to nearest even, floats become
/// integers by truncation, and integers that do not fit wrap. 64-bit integers never pass through a
/// float. `saturate` matters only to the 8-bit floats. Throws for strings and complex numbers.
void convert(const void* from, DataType from_type, void* to, DataType to_type, int64_t count,
             bool saturate = true);

/// `value` rounded toward zero, as convert() does it: NaN gives 0, and what is out of range clamps
/// to 64 bits and then wraps.
template <class Integer>
Integer truncated(double value) {
  if (value != value) return 0;
  if (value >= 0x1p63) {
    if (!std::is_same_v<Integer, uint64_t>) return static_cast<Integer>(INT64_MAX);
    return static_cast<Integer>(value >= 0x1p64 ? UINT64_MAX : static_cast<uint64_t>(value));
  }
  return static_cast<Integer>(value <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(value));
}

/// `tensor` itself if it is of `type`, else a converted copy.
Tensor converted(const Tensor& tensor, DataType type);

/// Element `index` of a numeric tensor, converted to T. Throws if there is no such element.
template <class T>
T element_as(const Tensor& tensor, int64_t index = 0);

extern template float element_as<float>(const Tensor&, int64_t);
extern template double element_as<double>(const Tensor&, int64_t);
extern template int64_t element_as<int64_t>(const Tensor&, int64_t);
extern template bool element_as<bool>(const Tensor&, int64_t);

}  // namespace ferrule
