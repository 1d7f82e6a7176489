// Winograd convolution F(2x2, 3x3) and F(4x4, 3x3), after Lavin and Gray (2016): transform a batch
// of tiles, run a GEMM for each plane, and transform back. If there are enough tiles, each thread
// takes its own batches through all three phases. Otherwise threads share each batch, so that each
// reads only its part of the weights. A tile that winograd_guard.h finds unsafe is computed again
// by direct convolution.
#include <algorithm>
#include <optional>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/winograd_guard.h"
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
        input_width_(round_up(channels_, kernels_.lanes)),
        output_width_(round_up(filters_, kernels_.lanes)),
        plane_size_(packed_size(kernels_, problem.conv.is_paired, channels_, filters_)),
        tile_rows_(ceil_div(window_.output[0], size)),
        tile_columns_(ceil_div(window_.output[1], size)),
        tiles_(problem.batch * tile_rows_ * tile_columns_),
        pixels_(problem.batch * element_count(window_.input)) {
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
      gemms_.emplace_back(kernels_, problem.conv.is_paired, RowLayout::matrix(rows, input_width_),
                          std::vector<int64_t>{0}, channels_, filters_, 1);
    }
    // An odd number of cache lines between planes spreads a tile over the cache's sets.
    input_step_ = round_up(most * input_width_, 32) + 16;
    output_step_ = round_up(most * output_width_, 32) + 16;
    batch_bytes_ = float_bytes(planes_ * (input_step_ + output_step_));
    direct_.emplace(direct_gemm());
    kernel = problem.conv.is_paired ? (size == 2 ? "paired_winograd2" : "paired_winograd4")
                                    : (size == 2 ? "winograd2" : "winograd4");
    thread_bytes_ = std::max(gemms_[0].thread_bytes(), gemms_[1].thread_bytes());
    cache_block_bytes = thread_bytes_ * problem.threads;
    energies_offset_ = batch_bytes_ * takers;
    scratch_bytes = energies_offset_ + float_bytes(pixels_);
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    const float* gains = direct_weights(launch) + packed_size(*kernels_.gemm, kTaps * channels_, filters_);
    launch.team.for_ranges(
        pixels_, 2 * kElementsPerTask / channels_, [&](int64_t first, int64_t last, int) {
          kernels_.pixel_energies(launch.input(0) + first * channels_, last - first, channels_,
                                  gains, scratch_floats(launch, energies_offset_) + first);
        });
    if (shares_batches_) {
      for (int64_t batch = 0; batch < batches_; ++batch) run_batch(launch, batch, 0, launch.team);
      return;
    }
    launch.team.for_each(batches_, [&](int64_t batch, int thread) {
      Team alone;
      run_batch(launch, batch, thread, alone);
    });
  }

 private:
  static constexpr int64_t kTaps = 9;

  /// Where a tile lies.
  struct Place {
    WinogradTile input;
    WinogradTile output;
    /// The size of the part of the output tile that lies inside the image.
    int64_t rows;
    int64_t columns;
    /// Where the tile's image starts: in pixels of the input, and in elements of the output.
    int64_t first_pixel;
    int64_t first_result;
  };

  Place place_of(int64_t tile) const {
    const Ints& in = window_.input;
    const Ints& out = window_.output;
    const int64_t top = tile / tile_columns_ % tile_rows_ * size_;
    const int64_t left = tile % tile_columns_ * size_;
    const int64_t image = tile / tile_columns_ / tile_rows_;
    return {{size_, channels_, input_step_, top - window_.pads_begin[0],
             left - window_.pads_begin[1], in[0], in[1]},
            {size_, filters_, output_step_, top, left, out[0], out[1]},
            std::min<int64_t>(size_, out[0] - top),
            std::min<int64_t>(size_, out[1] - left),
            image * in[0] * in[1],
            image * out[0] * out[1] * filters_};
  }

  const float* direct_weights(const Launch& launch) const {
    return launch.input(1) + planes_ * plane_size_;
  }

  /// Direct convolution of one tile, whose pixels are stored one in each plane.
  Gemm direct_gemm() const {
    const int64_t row_step = (size_ + 2) * input_step_;
    std::vector<int64_t> taps(kTaps);
    for (int64_t tap = 0; tap < kTaps; ++tap)
      taps[tap] = tap / 3 * row_step + tap % 3 * input_step_;
    const RowLayout rows{{1, 1, size_, size_}, {0, 0, row_step, input_step_}};
    return {*kernels_.gemm, rows, std::move(taps), channels_, filters_, 1};
  }

  /// `taker` is the first thread of the team.
  void run_batch(const Launch& launch, int64_t batch, int taker, Team& team) const {
    const int64_t first = tiles_ * batch / batches_;
    const int64_t count = tiles_ * (batch + 1) / batches_ - first;
    float* inputs = scratch_floats(launch, taker * batch_bytes_);
    float* outputs = inputs + planes_ * input_step_;
    team.for_each(count, [&](int64_t i, int) {
      const Place place = place_of(first + i);
      kernels_.winograd_input(place.input, launch.input(0) + place.first_pixel * channels_,
                              inputs + i * input_width_);
    });
    const LayerGemm& gemm = gemms_[count == ceil_div(tiles_, batches_) ? 0 : 1];
    team.for_each(planes_, [&](int64_t plane, int thread) {
      gemm.run({inputs + plane * input_step_, launch.input(1) + plane * plane_size_,
                outputs + plane * output_step_, output_width_}, launch.cache_blocks + (taker + thread) * thread_bytes_);
    });
    team.for_each(count, [&](int64_t i, int) {
      const Place place = place_of(first + i);
      if (!is_tile_safe(place.input, place.rows, place.columns,
                        launch.input(0) + place.first_pixel * channels_,
                        scratch_floats(launch, energies_offset_) + place.first_pixel)) {
        return run_directly(launch, place, inputs + i * input_width_, outputs + i * output_width_);
      }
      kernels_.winograd_output(place.output, outputs + i * output_width_, launch.input(ops::kBiasInput),
                               shifted(launch.input(ops::kResidualInput), place.first_result),
                               activation_, launch.output() + place.first_result);
    });
  }

  /// The tile's slots in the planes are no longer needed, so they hold its pixels and its results.
  void run_directly(const Launch& launch, const Place& place, float* pixels, float* results) const {
    const WinogradTile& in = place.input;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      const int64_t row = in.top + plane / (size_ + 2);
      const int64_t column = in.left + plane % (size_ + 2);
      float* to = pixels + plane * input_step_;
      if (row < 0 || row >= in.height || column < 0 || column >= in.width) {
        std::fill_n(to, channels_, 0.0F);
      } else {
        const int64_t pixel = place.first_pixel + row * in.width + column;
        std::copy_n(launch.input(0) + pixel * channels_, channels_, to);
      }
    }
    direct_->run(
        {pixels, direct_weights(launch), results, output_step_, launch.input(ops::kBiasInput)});

    const WinogradTile& out = place.output;
    for (int64_t row = 0; row < place.rows; ++row) {
      const int64_t at = place.first_result + ((out.top + row) * out.width + out.left) * filters_;
      const float* sums = results + row * size_ * output_step_;
      float* y = launch.output() + at;
      if (const float* residual = launch.input(ops::kResidualInput)) {
        kernels_.binary(BinaryOp::Add, {sums, output_step_, false},
                        {residual + at, filters_, false}, y, place.columns, filters_);
      } else {
        kernels_.copy(sums, output_step_, y, filters_, place.columns, filters_);
      }
      kernels_.activate(activation_, y, y, place.columns * filters_);
    }
  }

  const Kernels& kernels_;
  ops::Window window_;
  Activation activation_;
  int size_;
  int64_t planes_;
  int64_t channels_;
  int64_t filters_;
  // The floats of a tile in a plane.
  int64_t input_width_;
  int64_t output_width_;
  int64_t plane_size_;  ///< Of the weights.
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  int64_t pixels_;  ///< Of the input.
  bool shares_batches_;
  int64_t batches_;
  std::vector<LayerGemm> gemms_;  ///< For the larger batches, and for those of one tile less.
  int64_t input_step_;
  int64_t output_step_;
  uint64_t batch_bytes_;
  uint64_t thread_bytes_;
  uint64_t energies_offset_;
  std::optional<Gemm> direct_;
};

}  // namespace

StepPtr bind_winograd_conv(const ConvProblem& problem, int tile_size) {
  return std::make_unique<WinogradStep>(problem, tile_size);
}

}  // namespace ferrule::cpu
