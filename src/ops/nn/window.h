// The sliding window that convolutions and pools share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/shapes.h"
#include "graph/attributes.h"

namespace ferrule::ops {

/// A window placed on an input. Every list has one entry for each spatial axis.
struct Window {
  Ints input;
  Ints output;
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads_begin;
  Ints pads_end;

  size_t rank() const { return input.size(); }
  /// The input position, which may lie in the padding, of `tap` for output position `at`.
  int64_t position(size_t axis, int64_t at, int64_t tap) const {
    return at * strides[axis] - pads_begin[axis] + tap * dilations[axis];
  }
};

struct TapRange {
  int64_t first;
  int64_t count;
};

/// The taps of output position `at` whose input positions lie in [low, high).
inline TapRange taps_between(const Window& window, size_t axis, int64_t at, int64_t low,
                             int64_t high) {
  const int64_t start = window.position(axis, at, 0);
  const int64_t dilation = window.dilations[axis];
  const auto before = [&](int64_t limit) {
    const int64_t distance = std::max<int64_t>(limit - start, 0);
    return std::min(window.kernel[axis], dilation == 1 ? distance : ceil_div(distance, dilation));
  };
  return {before(low), before(high) - before(low)};
}

/// The taps that an average counts along one axis, with count_include_pad.
///
/// With ceil_mode a window may hang over the padding's end, and the specification does not say
/// whether those taps count. In PyTorch and ONNX Runtime they do not, and models rely on that. No
/// framework has dilated averages, and for those ONNX's own tests say that they do.
inline int64_t taps_with_padding(const Window& window, size_t axis, int64_t at) {
  if (window.dilations[axis] > 1) return window.kernel[axis];
  return taps_between(window, axis, at, -window.pads_begin[axis],
                      window.input[axis] + window.pads_end[axis])
      .count;
}

/// Throws for a size that is zero, or so large that positions could overflow.
void check_kernel_size(const ir::Dim& size);

/// The attributes auto_pad, ceil_mode, dilations, kernel_shape, pads and strides.
struct WindowAttributes {
  enum class AutoPad : uint8_t { NotSet, SameUpper, SameLower, Valid };

  explicit WindowAttributes(const ir::Attributes& attributes);

  /// Throws unless every list fits this number of spatial axes.
  void check_rank(size_t rank) const;
  int64_t stride(size_t axis) const { return strides.empty() ? 1 : strides[axis]; }
  int64_t dilation(size_t axis) const { return dilations.empty() ? 1 : dilations[axis]; }
  int64_t pad_begin(size_t axis) const { return pads.empty() ? 0 : pads[axis]; }
  int64_t pad_end(size_t axis) const { return pads.empty() ? 0 : pads[pads.size() / 2 + axis]; }

  /// The output's spatial sizes, from the input's and the kernel's. Throws if they do not fit.
  ir::Dims output_sizes(std::span<const ir::Dim> input, std::span<const ir::Dim> kernel) const;
  /// The same for concrete sizes, with auto_pad worked out.
  Window place(std::span<const int64_t> input, std::span<const int64_t> kernel) const;

  AutoPad auto_pad;
  bool ceil_mode;
  // Empty where not given.
  std::vector<int64_t> kernel_shape;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;

 private:
  bool is_same() const { return auto_pad == AutoPad::SameUpper || auto_pad == AutoPad::SameLower; }
  ir::Dim output_size(size_t axis, const ir::Dim& input, const ir::Dim& kernel) const;
};

}  // namespace ferrule::ops
