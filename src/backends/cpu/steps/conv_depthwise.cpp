#include "backends/cpu/machine.h"
#include "backends/cpu/steps/depthwise.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

void add_residual(const Kernels& kernels, const float* residual, const Activation& activation,
                  float* output, int64_t count) {
  kernels.binary(BinaryOp::Add, {output, 0, false}, {residual, 0, false}, output, 1, count);
  kernels.activate(activation, output, output, count);
}

/// The rows of all the kernel's frames are one list, in which the padding is a row of zeros.
StepPtr bind_depthwise_volume(const ConvProblem& problem) {
  const ops::Window w = problem.window;
  const int64_t channels = problem.conv.input_channels;
  const int64_t row_size = w.input[2] * channels;
  const int64_t line_size = w.output[2] * channels;
  const int64_t lines = problem.batch * w.output[0] * w.output[1];
  const auto run_line = [=, &kernels = problem.kernels, activation = problem.activation](
                            const Launch& launch, int64_t line) {
    const int64_t image = line / w.output[1] / w.output[0];
    std::array<const float*, kMostDepthwiseRows> inputs{};
    for (int64_t i = 0; i < w.kernel[0] * w.kernel[1]; ++i) {
      const int64_t z = w.position(0, line / w.output[1] % w.output[0], i / w.kernel[1]);
      const int64_t y = w.position(1, line % w.output[1], i % w.kernel[1]);
      inputs[i] = z < 0 || z >= w.input[0] || y < 0 || y >= w.input[1]
                      ? scratch_floats(launch)
                      : launch.input(0) + ((image * w.input[0] + z) * w.input[1] + y) * row_size;
    }
    const float* residual = shifted(launch.input(ops::kResidualInput), line * line_size);
    float* output = launch.output() + line * line_size;
    kernels.depthwise({.inputs = inputs.data(),
                       .weights = launch.input(1),
                       .kernel_rows = w.kernel[0] * w.kernel[1],
                       .input_width = w.input[2],
                       .kernel_width = w.kernel[2],
                       .stride = w.strides[2],
                       .dilation = w.dilations[2],
                       .pad_left = w.pads_begin[2],
                       .channels = channels,
                       .all_channels = channels,
                       .input_step = channels,
                       .output_step = channels,
                       .bias = launch.input(ops::kBiasInput),
                       .output = output,
                       .output_width = w.output[2],
                       .activation = residual == nullptr ? activation : Activation()});
    if (residual != nullptr) add_residual(kernels, residual, activation, output, line_size);
  };
  return make_step({"depthwise", float_bytes(row_size)}, [=](const Launch& launch) {
    std::fill_n(scratch_floats(launch), row_size, 0.0F);
    launch.team.for_ranges(lines, kElementsPerTask / 4 / line_size,
                           [&](int64_t line, int64_t last, int) {
                             for (; line < last; ++line) run_line(launch, line);
                           });
  });
}

}  // namespace

StepPtr bind_depthwise_conv(const ConvProblem& problem) {
  if (problem.window.rank() == 3) return bind_depthwise_volume(problem);
  const int64_t channels = problem.conv.input_channels;
  const DepthwiseRows rows{problem.kernels,    as_plane(problem.window),       channels,
                           channels,           channels / problem.conv.groups, problem.input_step,
                           problem.output_step};
  const int64_t height = rows.window.output[0];
  const int64_t width = rows.window.output[1];
  const int64_t row_size = rows.window.input[1] * rows.input_step;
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
            const int64_t at = (line * width + x) * rows.output_step;
            const float* image = launch.input(0) + line / height * rows.window.input[0] * row_size;
            float* output = launch.output() + at;
            rows.run(
                line % height, x, count, [&](int64_t row) { return image + row * row_size; },
                launch.input(1), launch.input(ops::kBiasInput),
                residual == nullptr ? activation : Activation(), output);
            if (residual == nullptr) continue;
            add_residual(rows.kernels, residual + at, activation, output, count * rows.channels);
          }
        });
      });
}

}  // namespace ferrule::cpu
