// Shapes and strides, as the kernels take them.
#include <algorithm>

#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {

std::optional<Walk> Walk::of(const Shape& shape, const std::vector<Ints>& strides) {
  Walk walk{{.count = static_cast<uint32_t>(element_count(shape))},
            std::vector<View>(strides.size())};
  int& rank = walk.axes.rank;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = rank > 0;
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = walk.views[i].steps[rank - 1] == strides[i][axis] * shape[axis];
    }
    if (!merges) {
      if (rank == kMostAxes) return std::nullopt;
      walk.axes.sizes[rank++] = 1;
    }
    walk.axes.sizes[rank - 1] *= shape[axis];
    for (size_t i = 0; i < strides.size(); ++i) {
      walk.views[i].steps[rank - 1] = static_cast<int32_t>(strides[i][axis]);
    }
  }
  if (rank == 0) walk.axes.sizes[rank++] = 1;
  return walk;
}

Copy dense_copy(int64_t count) { return *strided_copy({count}, 0, {1}, 0, {1}); }

std::optional<Copy> strided_copy(const Shape& shape, int64_t from_start, const Ints& from_strides,
                                 int64_t to_start, const Ints& to_strides) {
  const std::optional<Walk> walk = Walk::of(shape, {from_strides, to_strides});
  if (!walk) return std::nullopt;
  Copy copy{walk->axes, walk->views[0], walk->views[1]};
  copy.from.start = static_cast<int32_t>(from_start);
  copy.to.start = static_cast<int32_t>(to_start);
  return copy;
}

Copy padding_copy(const Shape& from, const Ints& from_strides, const Ints& before, const Shape& to,
                  float fill) {
  Copy copy{.axes = {static_cast<int>(to.size()), static_cast<uint32_t>(element_count(to))},
            .pads = true,
            .fill = fill};
  const Ints to_strides = strides_of(to);
  // Offsets wrap at 32 bits on the device, so a start beyond that range still comes out right.
  uint32_t start = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    copy.axes.sizes[axis] = to[axis];
    copy.from.steps[axis] = static_cast<int32_t>(from_strides[axis]);
    copy.to.steps[axis] = static_cast<int32_t>(to_strides[axis]);
    copy.first[axis] = std::clamp<int64_t>(before[axis], 0, to[axis]);
    copy.last[axis] = std::clamp<int64_t>(before[axis] + from[axis], 0, to[axis]);
    start -= static_cast<uint32_t>(before[axis]) * static_cast<uint32_t>(from_strides[axis]);
  }
  copy.from.start = static_cast<int32_t>(start);
  return copy;
}

}  // namespace ferrule::cuda
