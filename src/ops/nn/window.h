// The sliding window that convolutions and pools share.
#pragma once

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
