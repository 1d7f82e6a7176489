#include "ops/nn/window.h"

#include <algorithm>

namespace ferrule::ops {
namespace {

using ir::Dim;

void check_range(const std::vector<int64_t>& list, const char* name, int64_t least) {
  for (const int64_t entry : list) {
    if (entry < least || entry > INT32_MAX) {
      fail(ErrorKind::InvalidModel, "the attribute \"{}\" has the invalid entry {}", name, entry);
    }
  }
}

void check_size(const std::vector<int64_t>& list, const char* name, size_t size) {
  if (!list.empty() && list.size() != size) {
    fail(ErrorKind::InvalidModel, "the attribute \"{}\" has {} entries, but the input needs {}",
         name, list.size(), size);
  }
}

}  // namespace

void check_kernel_size(const Dim& size) {
  require(!size.is(0), "the kernel is empty");
  require(!size.is_constant() || size.value() <= INT32_MAX, "a kernel of {} is too large", size);
}

WindowAttributes::WindowAttributes(const ir::Attributes& attributes)
    : auto_pad(attributes.text("auto_pad", "").empty()
                   ? AutoPad::NotSet
                   : static_cast<AutoPad>(attributes.choice(
                         "auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))),
      ceil_mode(attributes.flag("ceil_mode")),
      kernel_shape(attributes.integers("kernel_shape")),
      strides(attributes.integers("strides")),
      dilations(attributes.integers("dilations")),
      pads(attributes.integers("pads")) {
  check_range(kernel_shape, "kernel_shape", 1);
  check_range(strides, "strides", 1);
  check_range(dilations, "dilations", 1);
  check_range(pads, "pads", 0);
  if (auto_pad != AutoPad::NotSet) pads.clear();
}

void WindowAttributes::check_rank(size_t rank) const {
  check_size(kernel_shape, "kernel_shape", rank);
  check_size(strides, "strides", rank);
  check_size(dilations, "dilations", rank);
  check_size(pads, "pads", 2 * rank);
}

Dim WindowAttributes::output_size(size_t axis, const Dim& input, const Dim& kernel) const {
  check_kernel_size(kernel);
  if (is_same()) return ceil_div(input, Dim(stride(axis)));
  const Dim extent = (kernel - 1) * dilation(axis) + 1;
  const Dim slack = input + pad_begin(axis) + pad_end(axis) - extent;
  // With ceil_mode, a last window that would start in the end padding is dropped.
  const Dim size = ceil_mode ? min(ceil_div(slack, Dim(stride(axis))) + 1,
                                   ceil_div(input + pad_begin(axis), Dim(stride(axis))))
                             : floor_div(slack, Dim(stride(axis))) + 1;
  require(!size.is_constant() || size.value() > 0 || (size.is(0) && input.is(0)),
          "a window of {} does not fit in a size of {} with padding {} and {}", extent, input,
          pad_begin(axis), pad_end(axis));
  return size;
}

ir::Dims WindowAttributes::output_sizes(std::span<const Dim> input,
                                        std::span<const Dim> kernel) const {
  require(input.size() == kernel.size(), "the kernel has {} spatial axes, but the input has {}",
          kernel.size(), input.size());
  check_rank(input.size());
  ir::Dims sizes;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim size = kernel_shape.empty()
                         ? kernel[axis]
                         : unify(kernel[axis], kernel_shape[axis], "kernel_shape and the weights");
    sizes.push_back(output_size(axis, input[axis], size));
  }
  return sizes;
}

Window WindowAttributes::place(std::span<const int64_t> input,
                               std::span<const int64_t> kernel) const {
  Window window{.input = input, .kernel = kernel};
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t output = output_size(axis, input[axis], kernel[axis]).value();
    int64_t begin = pad_begin(axis);
    int64_t end = pad_end(axis);
    if (is_same()) {
      const int64_t total = std::max<int64_t>(
          0, (output - 1) * stride(axis) + (kernel[axis] - 1) * dilation(axis) + 1 - input[axis]);
      begin = auto_pad == AutoPad::SameUpper ? total / 2 : total - total / 2;
      end = total - begin;
    }
    window.output.push_back(output);
    window.strides.push_back(stride(axis));
    window.dilations.push_back(dilation(axis));
    window.pads_begin.push_back(begin);
    window.pads_end.push_back(end);
  }
  return window;
}

}  // namespace ferrule::ops
