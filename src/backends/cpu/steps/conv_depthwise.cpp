#include "backends/cpu/machine.h"
#include "backends/cpu/steps/depthwise.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {

StepPtr bind_depthwise_conv(const ConvProblem& problem) {
  const int64_t channels = problem.conv.input_channels;
  const DepthwiseRows rows{problem.kernels, as_plane(problem.window), channels, channels,
                           channels / problem.conv.groups};
  const int64_t height = rows.window.output[0];
  const int64_t width = rows.window.output[1];
  const int64_t row_size = rows.window.input[1] * rows.channels;
  // Long rows, such as those of a 1-D signal, are split so that threads can share them.
  const int64_t pieces = ceil_div(width, 512);
  const int64_t tasks = problem.batch * height * pieces;
  const int64_t grain = kElementsPerTask / 2 / (width / pieces * channels * rows.group_size);

  return make_step(
      {rows.group_size == 1 ? "depthwise" : "narrow_groups"},
      [=, activation = problem.activation](const Launch& launch) {
        const float* residual = launch.input(ops::kResidualInput);
        launch.team.for_ranges(tasks, grain, [&](int64_t first, int64_t last, int) {
          for (int64_t task = first; task < last; ++task) {
            const int64_t line = task / pieces;
            const int64_t x = width * (task % pieces) / pieces;
            const int64_t count = width * (task % pieces + 1) / pieces - x;
            const int64_t at = (line * width + x) * rows.channels;
            const float* image = launch.input(0) + line / height * rows.window.input[0] * row_size;
            float* output = launch.output() + at;
            rows.run(
                line % height, x, count, [&](int64_t row) { return image + row * row_size; },
                launch.input(1), launch.input(ops::kBiasInput),
                residual == nullptr ? activation : Activation(), output);
            if (residual == nullptr) continue;
            rows.kernels.binary(BinaryOp::Add, {output, 0, false}, {residual + at, 0, false},
                                output, 1, count * rows.channels);
            rows.kernels.activate(activation, output, output, count * rows.channels);
          }
        });
      });
}

}  // namespace ferrule::cpu
