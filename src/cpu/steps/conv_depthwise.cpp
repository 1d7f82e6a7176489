#include "cpu/machine.h"
#include "cpu/steps/conv.h"
#include "cpu/steps/image.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {

StepPtr bind_depthwise_conv(const ConvProblem& problem) {
  const Kernels& kernels = problem.kernels;
  const ops::Window window = as_plane(problem.window);
  const int64_t channels = problem.conv.groups;
  const int64_t input_row = window.input[1] * channels;
  const int64_t width = window.output[1];
  // Long rows, as a signal's are, are cut up so that threads can share them.
  const int64_t pieces = ceil_div(width, 512);
  const int64_t tasks = problem.batch * window.output[0] * pieces;
  const int64_t grain = kElementsPerTask / 2 / (width / pieces * channels);

  return make_step({"depthwise"}, [=, &kernels,
                                   activation = problem.activation](const Launch& launch) {
    const float* residual = launch.input(ops::kResidualInput);
    launch.team.for_ranges(tasks, grain, [&](int64_t first, int64_t last, int) {
      DepthwiseRow row{.input_row_step = window.dilations[0] * input_row,
                       .input_width = window.input[1],
                       .kernel_width = window.kernel[1],
                       .stride = window.strides[1],
                       .dilation = window.dilations[1],
                       .channels = channels,
                       .bias = launch.input(ops::kBiasInput),
                       .activation = residual == nullptr ? activation : Activation()};
      for (int64_t task = first; task < last; ++task) {
        const int64_t line = task / pieces;
        const int64_t y = line % window.output[0];
        const int64_t x = width * (task % pieces) / pieces;
        const TapRange taps = taps_between(window, 0, y, 0, window.input[0]);
        const int64_t top = taps.count == 0 ? 0 : window.position(0, y, taps.first);
        const int64_t at = (line * width + x) * channels;
        row.input = launch.input(0) + (line / window.output[0] * window.input[0] + top) * input_row;
        row.weights = launch.input(1) + taps.first * window.kernel[1] * channels;
        row.kernel_rows = taps.count;
        row.pad_left = -window.position(1, x, 0);
        row.output = launch.output() + at;
        row.output_width = width * (task % pieces + 1) / pieces - x;
        kernels.depthwise(row);
        if (residual == nullptr) continue;
        const int64_t count = row.output_width * channels;
        kernels.binary(BinaryOp::Add, {row.output, 0, false}, {residual + at, 0, false}, row.output,
                       1, count);
        kernels.activate(activation, row.output, row.output, count);
      }
    });
  });
}

}  // namespace ferrule::cpu
