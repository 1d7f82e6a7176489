// The geometry of ConvTranspose.
#pragma once

#include "ops/nn/window.h"

namespace ferrule::ops {

/// The attributes of a window, and output_padding and output_shape.
class TransposedWindowAttributes {
 public:
  explicit TransposedWindowAttributes(const ir::Attributes& attributes);

  /// The output's spatial sizes, from the input's and the kernel's. Throws if they do not fit.
  ir::Dims output_sizes(std::span<const ir::Dim> input, std::span<const ir::Dim> kernel) const;

  /// The window of the convolution that this is the transpose of: its `input` is ConvTranspose's
  /// output and its `output` is ConvTranspose's input. So input position `at` adds, through `tap`,
  /// to output position `position(axis, at, tap)`, if there is one. `pads_begin` is never negative;
  /// `pads_end` is negative where the output is longer than the last tap reaches.
  Window place(std::span<const int64_t> input, std::span<const int64_t> kernel) const;

 private:
  bool has_automatic_pads() const;
  /// The size before any padding is cut off.
  ir::Dim full_size(size_t axis, const ir::Dim& input, const ir::Dim& kernel) const;
  ir::Dim output_size(size_t axis, size_t rank, const ir::Dim& input, const ir::Dim& kernel) const;

  WindowAttributes window_;
  std::vector<int64_t> output_padding_;
  std::vector<int64_t> output_shape_;
};

}  // namespace ferrule::ops
