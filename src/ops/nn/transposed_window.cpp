#include "ops/nn/transposed_window.h"

#include <algorithm>

namespace ferrule::ops {

using ir::Dim;

TransposedWindowAttributes::TransposedWindowAttributes(const ir::Attributes& attributes)
    : window_(attributes),
      output_padding_(attributes.integers("output_padding")),
      output_shape_(attributes.integers("output_shape")) {
  for (const int64_t padding : output_padding_) {
    require(padding >= 0 && padding <= INT32_MAX, "output_padding has the invalid entry {}",
            padding);
  }
}

bool TransposedWindowAttributes::has_automatic_pads() const {
  return !output_shape_.empty() || window_.auto_pad == WindowAttributes::AutoPad::SameUpper ||
         window_.auto_pad == WindowAttributes::AutoPad::SameLower;
}

Dim TransposedWindowAttributes::full_size(size_t axis, const Dim& input, const Dim& kernel) const {
  return (input - 1) * window_.stride(axis) + (kernel - 1) * window_.dilation(axis) + 1 +
         (output_padding_.empty() ? 0 : output_padding_[axis]);
}

Dim TransposedWindowAttributes::output_size(size_t axis, size_t rank, const Dim& input,
                                            const Dim& kernel) const {
  check_kernel_size(kernel);
  // Some exporters put the batch and the channels in output_shape too.
  if (!output_shape_.empty()) return output_shape_[output_shape_.size() - rank + axis];
  if (has_automatic_pads()) return input * window_.stride(axis);
  const Dim size = full_size(axis, input, kernel) - window_.pad_begin(axis) - window_.pad_end(axis);
  // For an empty input, padding that a one-pixel input could afford gives an empty output, not an
  // error.
  const bool is_cropped_away = input.is(0) && size.is_constant() && size.value() < 0 &&
                               size.value() + window_.stride(axis) >= 0;
  return is_cropped_away ? 0 : size;
}

ir::Dims TransposedWindowAttributes::output_sizes(std::span<const Dim> input,
                                                  std::span<const Dim> kernel) const {
  const size_t rank = input.size();
  window_.check_rank(rank);
  require(output_padding_.empty() || output_padding_.size() == rank,
          "output_padding has {} entries, but the input needs {}", output_padding_.size(), rank);
  require(output_shape_.empty() || output_shape_.size() == rank || output_shape_.size() == rank + 2,
          "output_shape has {} entries, but the input needs {}", output_shape_.size(), rank);
  ir::Dims sizes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!output_padding_.empty()) {
      require(output_padding_[axis] < std::max(window_.stride(axis), window_.dilation(axis)),
              "output_padding is {} on axis {}, but must be less than the stride or the dilation",
              output_padding_[axis], axis + 2);
    }
    const Dim size = window_.kernel_shape.empty() ? kernel[axis]
                                                  : unify(kernel[axis], window_.kernel_shape[axis],
                                                          "kernel_shape and the weights");
    sizes.push_back(output_size(axis, rank, input[axis], size));
  }
  return sizes;
}

Window TransposedWindowAttributes::place(std::span<const int64_t> input,
                                         std::span<const int64_t> kernel) const {
  Window window{.output = input, .kernel = kernel};
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim size = output_size(axis, input.size(), input[axis], kernel[axis]);
    const int64_t cut = (full_size(axis, input[axis], kernel[axis]) - size).value();
    int64_t begin = window_.pad_begin(axis);
    if (has_automatic_pads()) {
      const int64_t total = std::max<int64_t>(cut, 0);
      const bool upper = window_.auto_pad == WindowAttributes::AutoPad::SameUpper;
      begin = upper ? total / 2 : total - total / 2;
    }
    window.input.push_back(size.value());
    window.strides.push_back(window_.stride(axis));
    window.dilations.push_back(window_.dilation(axis));
    window.pads_begin.push_back(begin);
    window.pads_end.push_back(cut - begin - (output_padding_.empty() ? 0 : output_padding_[axis]));
  }
  return window;
}

}  // namespace ferrule::ops
