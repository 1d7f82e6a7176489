// MatMulNBits with its input quantized to int8, as its accuracy_level 4 allows.
#include <algorithm>

#include "backends/cpu/steps/nbits.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class IntegerNBitsStep final : public runtime::Step {
 public:
  IntegerNBitsStep(const NBitsProblem& problem, const Kernels& kernels)
      : problem_(problem),
        kernel_(*kernels.integer_nbits),
        nr_(kernels.nbits->tile.nr),
        groups_(ceil_div(problem.layout.depth, QuantizedGroup::kDepth)),
        tile_rows_(std::min(
            problem.rows, round_up(ceil_div(problem.rows, ceil_div(problem.rows, kMostRows)), 4))),
        quantized_bytes_(
            round_up(problem.rows * groups_ * int64_t{sizeof(QuantizedGroup)}, kAlignment)) {
    kernel = "nbits_int8";
    scratch_bytes = quantized_bytes_;
    cache_block_bytes = problem.threads * thread_bytes();
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    const int64_t depth = problem_.layout.depth;
    launch.team.for_ranges(
        problem_.rows, kElementsPerTask / depth, [&](int64_t row, int64_t end, int) {
          for (; row < end; ++row) {
            const int64_t first = row - row % tile_rows_;
            kernel_.quantize(problem_.layout, launch.input(0) + row * depth,
                             tile(launch, first) + row % tile_rows_, rows_from(first));
          }
        });
    const int64_t panels = ceil_div(problem_.columns, nr_);
    const int64_t tasks = panels * ceil_div(problem_.rows, tile_rows_);
    const int64_t grain = ceil_div(2 * kElementsPerTask, nr_ * depth * tile_rows_);
    launch.team.for_ranges(tasks, grain, [&](int64_t task, int64_t end, int thread) {
      for (; task < end; ++task) {
        multiply(launch, task / panels * tile_rows_, task % panels * nr_, thread);
      }
    });
  }

 private:
  /// The sums of this many rows stay in the L1 cache.
  static constexpr int64_t kMostRows = 64;

  uint64_t thread_bytes() const { return float_bytes(2 * tile_rows_ * nr_); }
  int64_t rows_from(int64_t first) const { return std::min(tile_rows_, problem_.rows - first); }
  QuantizedGroup* tile(const Launch& launch, int64_t first) const {
    return reinterpret_cast<QuantizedGroup*>(launch.scratch) + first * groups_;
  }

  void multiply(const Launch& launch, int64_t row, int64_t column, int thread) const {
    const int64_t rows = rows_from(row);
    const int64_t columns = std::min(nr_, problem_.columns - column);
    auto* const totals = reinterpret_cast<float*>(launch.cache_blocks + thread * thread_bytes());
    const auto times = [&](size_t weights, float* to) {
      const uint8_t* panel = launch.input<uint8_t>(weights) + column * problem_.layout.column_bytes;
      kernel_.multiply(problem_.layout, {tile(launch, row), rows, panel, columns, to});
      return to;
    };
    const int64_t corner = row * problem_.columns + column;
    const bool is_gated = launch.input<uint8_t>(kNBitsGateInput) != nullptr;
    kernel_.finish({.totals = times(1, totals),
                    .gates = is_gated ? times(kNBitsGateInput, totals + tile_rows_ * nr_) : nullptr,
                    .rows = rows,
                    .columns = columns,
                    .bias = shifted(launch.input(ops::kBiasInput), column),
                    .addend = shifted(launch.input(ops::kResidualInput), corner),
                    .y = launch.output() + corner,
                    .step = problem_.columns,
                    .activation = problem_.activation});
  }

  NBitsProblem problem_;
  const IntegerNBitsKernel& kernel_;
  int64_t nr_;
  int64_t groups_;  ///< Of each row.
  int64_t tile_rows_;
  uint64_t quantized_bytes_;
};

}  // namespace

bool fits_integer_nbits(const NBitsLayout& layout, const Kernels& kernels) {
  return kernels.integer_nbits != nullptr && layout.block % QuantizedGroup::kDepth == 0 &&
         layout.zero_bytes == 0;
}

StepPtr bind_integer_nbits(const NBitsProblem& problem, const Kernels& kernels) {
  return std::make_unique<IntegerNBitsStep>(problem, kernels);
}

}  // namespace ferrule::cpu
