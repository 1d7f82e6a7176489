// A pointwise convolution whose input is scaled channel by channel, as in squeeze-and-excitation
// (Hu et al., 2018). The paired kernel applies the scale as it packs the input. For the plain
// kernel it is applied to a copy of the weights, which are smaller than the input.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/conv.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

StepPtr bind_paired_gated_conv(const ConvProblem& problem) {
  const int64_t pixels = element_count(problem.window.output);
  const int64_t depth = problem.conv.input_channels;
  const int64_t columns = problem.conv.output_channels;
  const LayerGemm gemm(problem.kernels, true, RowLayout::matrix(pixels, depth), {0}, depth, columns,
                       problem.threads);
  return make_step(
      {"gated_conv", 0, 1U << ops::kResidualInput, gemm.thread_bytes() * problem.threads},
      [=, images = problem.batch, activation = problem.activation](const Launch& launch) {
        const auto of_image = [&](int64_t image) {
          const int64_t at = image * pixels * columns;
          return GemmOperands{launch.input(0) + image * pixels * depth,
                              launch.input(1),
                              launch.output() + at,
                              columns,
                              launch.input(ops::kBiasInput),
                              shifted(launch.input(ops::kResidualInput), at),
                              activation,
                              launch.input(kGateInput) + image * depth};
        };
        gemm.run(images, of_image, launch.team, launch.cache_blocks);
      });
}

}  // namespace

StepPtr bind_gated_conv(const ConvProblem& problem) {
  if (problem.conv.is_paired) return bind_paired_gated_conv(problem);
  const Kernels& kernels = problem.kernels;
  const int64_t pixels = element_count(problem.window.output);
  const int64_t depth = problem.conv.input_channels;
  const int64_t columns = problem.conv.output_channels;
  const GemmTile tile = kernels.gemm->tile;
  const Gemm gemm(*kernels.gemm, RowLayout::matrix(pixels, depth), {0}, depth, columns,
                  problem.threads);
  // Each thread scales a copy of its own, which is then in its cache.
  const uint64_t copy_bytes = float_bytes(packed_size(*kernels.gemm, depth, columns)) + kAlignment;
  return make_step(
      {"gated_conv", copy_bytes * problem.threads, 1U << ops::kResidualInput},
      [=, &kernels, images = problem.batch, threads = problem.threads,
       activation = problem.activation](const Launch& launch) {
        const auto scaled_for = [&](int thread) -> int64_t& {
          return *reinterpret_cast<int64_t*>(launch.scratch + thread * copy_bytes);
        };
        for (int thread = 0; thread < threads; ++thread) scaled_for(thread) = -1;
        launch.team.for_each(images * gemm.task_count(), [&](int64_t task, int thread) {
          const int64_t image = task / gemm.task_count();
          float* weights = scratch_floats(launch, thread * copy_bytes + kAlignment);
          if (std::exchange(scaled_for(thread), image) != image) {
            // Scales each row of each panel, which needs a kernel whose KR is 1.
            for (int64_t column = 0; column < columns; column += tile.nr) {
              const int64_t width = std::min<int64_t>(tile.nr, tile.padded(columns - column));
              kernels.binary(BinaryOp::Mul, {launch.input(1) + column * depth, width, false},
                             {launch.input(kGateInput) + image * depth, 1, true},
                             weights + column * depth, depth, width);
            }
          }
          const int64_t at = image * pixels * columns;
          gemm.run_task({launch.input(0) + image * pixels * depth, weights, launch.output() + at,
                         columns, launch.input(ops::kBiasInput),
                         shifted(launch.input(ops::kResidualInput), at), activation},
                        task % gemm.task_count());
        });
      });
}

}  // namespace ferrule::cpu
