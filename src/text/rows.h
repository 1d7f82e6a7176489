// Joining the states of several sequences into a batch, and taking one out again. The batch is
// along axis 0.
#pragma once

#include <optional>
#include <span>

#include "ferrule/tensor.h"

namespace ferrule::text {

/// How tensors of different lengths are padded with zeros.
struct Alignment {
  /// Empty if their shapes are equal.
  std::optional<size_t> axis;
  bool pads_left = false;
};

Tensor join_rows(std::span<const Tensor> rows, const Alignment& alignment);
/// A batch of one, which has `length` along the alignment's axis.
Tensor take_row(const Tensor& batch, int64_t row, int64_t length, const Alignment& alignment);

}  // namespace ferrule::text
