// Windows on channels-last images.
#pragma once

#include <algorithm>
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

/// A window of one or two axes as one of two.
inline ops::Window as_plane(const ops::Window& w) {
  if (w.rank() == 2) return w;
  return {{1, w.input[0]},     {1, w.output[0]},     {1, w.kernel[0]},  {1, w.strides[0]},
          {1, w.dilations[0]}, {0, w.pads_begin[0]}, {0, w.pads_end[0]}};
}

struct TapRange {
  int64_t first;
  int64_t count;
};

/// The taps of output position `at` whose input positions lie in [low, high).
inline TapRange taps_between(const ops::Window& window, size_t axis, int64_t at, int64_t low,
                             int64_t high) {
  const int64_t start = window.position(axis, at, 0);
  const int64_t dilation = window.dilations[axis];
  const auto before = [&](int64_t limit) {
    const int64_t distance = std::max<int64_t>(limit - start, 0);
    return std::min(window.kernel[axis], dilation == 1 ? distance : ceil_div(distance, dilation));
  };
  return {before(low), before(high) - before(low)};
}

}  // namespace ferrule::cpu
