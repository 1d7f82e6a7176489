// Sliding windows on NHWC images.
#pragma once

#include <span>

#include "ops/nn/window.h"
#include "ops/operator.h"

namespace ferrule::cpu {

/// The axes between the batch and the channels.
template <class Sizes>
auto middle_axes(const Sizes& shape) {
  require(shape.size() >= 3, "its input must have a batch, a size and channels, but is {}", shape);
  return std::span(shape.data() + 1, shape.size() - 2);
}

inline ir::Dims channels_last(const ir::Dim& batch, ir::Dims sizes, const ir::Dim& channels) {
  sizes.insert(sizes.begin(), batch);
  sizes.push_back(channels);
  return sizes;
}

/// The output shape of a window that slides over `x`, with the given number of channels.
inline ir::Dims windowed_shape(const ops::WindowAttributes& window, const ir::Dims& x,
                               const ir::Dim& channels) {
  const ir::Dims sizes = window.output_sizes(middle_axes(x), ir::to_dims(window.kernel_shape));
  return channels_last(x[0], sizes, channels);
}

/// Returns a 1-D or 2-D window as a 2-D one.
inline ops::Window as_plane(const ops::Window& w) {
  if (w.rank() == 2) return w;
  return {{1, w.input[0]},     {1, w.output[0]},     {1, w.kernel[0]},  {1, w.strides[0]},
          {1, w.dilations[0]}, {0, w.pads_begin[0]}, {0, w.pads_end[0]}};
}

using ops::TapRange;

}  // namespace ferrule::cpu
