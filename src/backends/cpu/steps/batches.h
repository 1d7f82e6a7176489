#pragma once

#include "base/shapes.h"

namespace ferrule::cpu {

/// The offset of item `index`, counted in row-major order, of a batch of the given shape.
inline int64_t batch_offset(int64_t index, const Shape& shape, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

/// All but the last `dropped` entries.
inline Shape leading(const Shape& shape, size_t dropped) {
  return std::span(shape.data(), shape.size() - std::min(dropped, shape.size()));
}

}  // namespace ferrule::cpu
