// One output row of a depthwise convolution, wherever its input rows lie.
#pragma once

#include <array>

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/image.h"

namespace ferrule::cpu {

struct DepthwiseRows {
  const Kernels& kernels;
  ops::Window window;  ///< Of two axes.
  int64_t channels;
  int64_t all_channels = channels;  ///< As in DepthwiseRow.
  int64_t group_size = 1;
  int64_t input_step = channels;
  int64_t output_step = all_channels;

  /// Computes `count` pixels of output row `y` from column `x` on. `input_row(index)` gives a row
  /// of the input.
  template <class InputRow>
  void run(int64_t y, int64_t x, int64_t count, const InputRow& input_row, const float* weights,
           const float* bias, const Activation& activation, float* output) const {
    const TapRange taps = taps_between(window, 0, y, 0, window.input[0]);
    std::array<const float*, kMostDepthwiseRows> inputs;  // NOLINT(*-member-init)
    for (int64_t i = 0; i < taps.count; ++i) {
      inputs[i] = input_row(window.position(0, y, taps.first + i));
    }
    kernels.depthwise(
        {.inputs = inputs.data(),
         .weights = weights + taps.first * group_size * window.kernel[1] * all_channels,
         .kernel_rows = taps.count,
         .input_width = window.input[1],
         .kernel_width = window.kernel[1],
         .stride = window.strides[1],
         .dilation = window.dilations[1],
         .pad_left = -window.position(1, x, 0),
         .channels = channels,
         .all_channels = all_channels,
         .input_step = input_step,
         .output_step = output_step,
         .bias = bias,
         .output = output,
         .output_width = count,
         .activation = activation,
         .group_size = group_size});
  }
};

}  // namespace ferrule::cpu
