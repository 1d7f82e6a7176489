// Pad, a line at a time: the lines run along the last axis that is padded.
#include "ops/tensor/pad.h"

#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "base/convert.h"

namespace ferrule::cpu {
namespace {

/// Where a position, which may lie outside an axis of this size, is read from; -1 for the constant.
int64_t padded_source(ops::PadMode mode, int64_t at, int64_t size) {
  if (at >= 0 && at < size) return at;
  switch (mode) {
    case ops::PadMode::Constant:
      return -1;
    case ops::PadMode::Edge:
      return at < 0 ? 0 : size - 1;
    case ops::PadMode::Reflect:
      return at < 0 ? -at : 2 * (size - 1) - at;
    default:
      return at < 0 ? at + size : at - size;
  }
}

}  // namespace

StepPtr bind_pad(const Binding& binding, const Kernels& kernels) {
  const ops::ResolvedPad pad = ops::resolve_pad(binding.rule);
  const Shape from = binding.input_shape(0);
  const Shape to = binding.output_shape();
  const std::optional<Ints> before = ir::to_shape(pad.before);
  const bool is_constant = pad.mode == ops::PadMode::Constant;
  if (!before || from.empty() || element_count(from) == 0 || (is_constant && !pad.value))
    return nullptr;
  size_t axis = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    // Crops, and padding that repeats the whole input, are rare.
    for (const int64_t amount : {(*before)[i], to[i] - from[i] - (*before)[i]}) {
      if (amount < 0 || (!is_constant && amount >= from[i])) return nullptr;
    }
    if (to[i] != from[i]) axis = i;
  }
  const float value = is_constant ? element_as<float>(*pad.value) : 0;
  const int64_t inner = product(from, axis + 1, from.size());
  const int64_t left = (*before)[axis];
  const Ints strides = strides_of(from);

  return make_step({"pad"}, [=, &kernels, mode = pad.mode](const Launch& launch) {
    const int64_t length = to[axis] * inner;
    const auto fill_line = [&](int64_t line) {
      float* y = launch.output() + line * length;
      const float* x = launch.input(0);
      for (size_t i = axis; i-- > 0; line /= to[i]) {
        const int64_t source = padded_source(mode, line % to[i] - (*before)[i], from[i]);
        if (source < 0) return static_cast<void>(std::fill_n(y, length, value));
        x += source * strides[i];
      }
      kernels.copy(x, 0, y + left * inner, 0, 1, from[axis] * inner);
      for (int64_t at = left == 0 ? from[axis] : 0; at < to[axis];
           at += at + 1 == left ? from[axis] + 1 : 1) {
        const int64_t source = padded_source(mode, at - left, from[axis]);
        if (source < 0) {
          std::fill_n(y + at * inner, inner, value);
        } else {
          std::copy_n(x + source * inner, inner, y + at * inner);
        }
      }
    };
    launch.team.for_ranges(product(to, 0, axis), kElementsPerTask / length,
                           [&](int64_t line, int64_t last, int) {
                             for (; line < last; ++line) fill_line(line);
                           });
  });
}

}  // namespace ferrule::cpu
