// The pixels of an NHWC image with its padding written out.
#pragma once

#include <algorithm>

#include "ops/nn/window.h"

namespace ferrule::cpu {

class PaddedPixels {
 public:
  /// Part of one padded row: padding up to `data_begin`, input up to `data_end`, and padding.
  struct Run {
    int64_t begin;
    int64_t data_begin;
    int64_t data_end;
    int64_t end;
    int64_t source;  ///< The input pixel at `data_begin`.
  };

  PaddedPixels(const ops::Window& window, int64_t batch) : window_(window), shape_{batch} {
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      shape_.push_back(window.pads_begin[axis] + window.input[axis] + window.pads_end[axis]);
      has_padding_ |= shape_.back() != window.input[axis];
    }
  }

  /// The batch and the padded sizes.
  const Shape& shape() const { return shape_; }
  int64_t count() const { return element_count(shape_); }
  bool has_padding() const { return has_padding_; }

  /// Covers padded pixels [first, last). Work is cut by pixels, since a signal is a single row.
  template <class Visit>
  void for_each_run(int64_t first, int64_t last, const Visit& visit) const {
    if (!has_padding_) return visit(Run{first, first, last, last, first});
    const int64_t width = shape_.back();
    const int64_t left = window_.pads_begin.back();
    const int64_t inner = window_.input.back();
    for (int64_t row = first / width; row * width < last; ++row) {
      const int64_t begin = std::max(first, row * width);
      const int64_t end = std::min(last, (row + 1) * width);
      const int64_t source = source_row(row);
      const int64_t data_begin = source < 0 ? end : std::clamp(row * width + left, begin, end);
      const int64_t data_end =
          source < 0 ? end : std::clamp(row * width + left + inner, begin, end);
      visit(
          Run{begin, data_begin, data_end, end, source * inner + data_begin - row * width - left});
    }
  }

 private:
  /// The input row that a padded row holds, or -1.
  int64_t source_row(int64_t row) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t axis = window_.rank() - 1; axis-- > 0; row /= shape_[axis + 1]) {
      const int64_t at = row % shape_[axis + 1] - window_.pads_begin[axis];
      if (at < 0 || at >= window_.input[axis]) return -1;
      source += at * stride;
      stride *= window_.input[axis];
    }
    return source + row * stride;
  }

  ops::Window window_;
  Shape shape_;
  bool has_padding_ = false;
};

}  // namespace ferrule::cpu
