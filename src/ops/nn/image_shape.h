// The NCHW layout (batch x channels x spatial axes) that most neural network operators share.
#pragma once

#include <span>

#include "ops/operator.h"

namespace ferrule::ops {

/// The shape of an input that must have batch and channel axes and at least `spatial_rank` more.
inline const Dims& image_shape(const Inference& rule, size_t input, size_t spatial_rank = 1) {
  const Dims& shape = rule.shape(input);
  require(shape.size() >= 2 + spatial_rank,
          "input {} must have at least {} axes (batch, channels and so on), but its shape is {}",
          input, 2 + spatial_rank, shape);
  return shape;
}

inline std::span<const Dim> spatial(const Dims& shape) { return std::span(shape).subspan(2); }
inline std::span<const int64_t> spatial(const Shape& shape) {
  return {shape.begin() + 2, shape.end()};
}

/// The number of elements in one channel of one image.
inline int64_t plane_size(const Shape& shape) { return product(shape, 2, shape.size()); }

inline Dims with_batch_and_channels(const Dim& batch, const Dim& channels, Dims sizes) {
  sizes.insert(sizes.begin(), {batch, channels});
  return sizes;
}

}  // namespace ferrule::ops
