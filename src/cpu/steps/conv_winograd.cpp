// Winograd convolution: transform a batch of tiles, multiply each plane by its weights, transform
// back. Where weights are small, each thread takes batches of its own through all three; where
// they are large, threads share each batch, so that each reads only its part of them.
#include <algorithm>

#include "cpu/gemm.h"
#include "cpu/machine.h"
#include "cpu/steps/conv.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class WinogradStep final : public runtime::Step {
 public:
  WinogradStep(const ConvProblem& problem, int size)
      : kernels_(problem.kernels),
        window_(problem.window),
        activation_(problem.activation),
        size_(size),
        planes_(int64_t{size + 2} * (size + 2)),
        channels_(problem.conv.input_channels),
        filters_(problem.conv.output_channels),
        tile_rows_(ceil_div(window_.output[0], size)),
        tile_columns_(ceil_div(window_.output[1], size)),
        tiles_(problem.batch * tile_rows_ * tile_columns_) {
    // A batch's transforms should stay in cache, but each batch reads all the weights again.
    constexpr int64_t kLeast = 24;
    const int64_t tile_bytes = planes_ * (channels_ + filters_) * int64_t{sizeof(float)};
    const int64_t weight_bytes = planes_ * channels_ * filters_ * int64_t{sizeof(float)};
    const int64_t wanted = std::max(level2_cache_bytes() / 2 / tile_bytes,
                                    weight_bytes > 8 * level2_cache_bytes() ? 2 * kLeast : kLeast);
    shares_batches_ = tiles_ < wanted * problem.threads * 3 / 4;
    const int64_t takers = shares_batches_ ? 1 : problem.threads;
    batches_ = std::min(
        tiles_, std::max<int64_t>((tiles_ + wanted * takers / 2) / (wanted * takers), 1) * takers);
    const int64_t most = ceil_div(tiles_, batches_);
    for (const int64_t rows : {most, std::max<int64_t>(most - 1, 1)}) {
      products_.emplace_back(kernels_, RowLayout::matrix(rows, channels_), std::vector<int64_t>{0},
                             channels_, filters_, 1);
    }
    // An odd number of cache lines between planes spreads a tile over the cache's sets.
    input_step_ = round_up(most * channels_, 32) + 16;
    output_step_ = round_up(most * filters_, 32) + 16;
    batch_bytes_ = float_bytes(planes_ * (input_step_ + output_step_));
    kernel = size == 2 ? "winograd2" : "winograd4";
    scratch_bytes = batch_bytes_ * takers;
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    if (shares_batches_) {
      for (int64_t batch = 0; batch < batches_; ++batch) run_batch(launch, batch, 0, launch.team);
      return;
    }
    launch.team.for_each(batches_, [&](int64_t batch, int thread) {
      Team alone;
      run_batch(launch, batch, thread * batch_bytes_, alone);
    });
  }

 private:
  void run_batch(const Launch& launch, int64_t batch, uint64_t scratch, Team& team) const {
    const int64_t first = tiles_ * batch / batches_;
    const int64_t count = tiles_ * (batch + 1) / batches_ - first;
    float* inputs = scratch_floats(launch, scratch);
    float* outputs = inputs + planes_ * input_step_;
    const auto top = [&](int64_t i) { return (first + i) / tile_columns_ % tile_rows_ * size_; };
    const auto left = [&](int64_t i) { return (first + i) % tile_columns_ * size_; };
    const auto image = [&](int64_t i) { return (first + i) / (tile_columns_ * tile_rows_); };

    const Ints& in = window_.input;
    team.for_each(count, [&](int64_t i, int) {
      kernels_.winograd_input({size_, channels_, input_step_, top(i) - window_.pads_begin[0],
                               left(i) - window_.pads_begin[1], in[0], in[1]},
                              launch.input(0) + image(i) * in[0] * in[1] * channels_,
                              inputs + i * channels_);
    });
    const Gemm& product = products_[count == ceil_div(tiles_, batches_) ? 0 : 1];
    team.for_each(planes_, [&](int64_t plane, int) {
      product.run({inputs + plane * input_step_, launch.input(1) + plane * channels_ * filters_,
                   outputs + plane * output_step_, filters_});
    });
    const Ints& out = window_.output;
    team.for_each(count, [&](int64_t i, int) {
      const int64_t at = image(i) * out[0] * out[1] * filters_;
      kernels_.winograd_output({size_, filters_, output_step_, top(i), left(i), out[0], out[1]},
                               outputs + i * filters_, launch.input(ops::kBiasInput),
                               shifted(launch.input(ops::kResidualInput), at), activation_,
                               launch.output() + at);
    });
  }

  const Kernels& kernels_;
  ops::Window window_;
  Activation activation_;
  int size_;
  int64_t planes_;
  int64_t channels_;
  int64_t filters_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  bool shares_batches_;
  int64_t batches_;
  std::vector<Gemm> products_;  ///< For the larger batches, and for those of one tile less.
  int64_t input_step_;
  int64_t output_step_;
  uint64_t batch_bytes_;
};

}  // namespace

StepPtr bind_winograd_conv(const ConvProblem& problem, int tile_size) {
  return std::make_unique<WinogradStep>(problem, tile_size);
}

}  // namespace ferrule::cpu
