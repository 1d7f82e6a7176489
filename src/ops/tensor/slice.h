#pragma once

#include <optional>
#include <vector>

#include "ops/inference.h"

namespace ferrule::ops {

/// The positions `start`, `start + step`, ... of one axis, `count` in all. Where the count is zero
/// the start means nothing, and where it is a constant below 2 the step is 1.
struct AxisSlice {
  Dim start;
  Dim step;
  Dim count;

  /// Whether this is certainly all of an axis of `size`, in order.
  bool is_whole(const Dim& size) const { return start.is(0) && step.is(1) && same(count, size); }
};

/// What a Slice node of any opset takes from each axis of its input, whose rank must be known.
/// Nothing if it is not known which axes it slices. Throws if its arguments are invalid.
std::optional<std::vector<AxisSlice>> resolve_slice(Inference& rule);

}  // namespace ferrule::ops
