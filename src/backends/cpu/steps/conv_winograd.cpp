// Winograd convolution F(2x2, 3x3) and F(4x4, 3x3), after Lavin and Gray (2016): transform a batch
// of tiles, run a GEMM for each plane, and transform back. If there are enough tiles, each thread
// takes its own batches through all three phases. Otherwise threads share each batch, so that each
// reads only its part of the weights. A tile that winograd_guard.h finds unsafe is computed again
// by direct convolution.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "backends/cpu/bfloat16_gemm.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/winograd_guard.h"
#include "backends/cpu/steps/winograd_tiles.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class WinogradStep final : public runtime::Step {
 public:
  WinogradStep(const ConvProblem& problem, ConvAlgorithm algorithm)
      : kernels_(problem.kernels),
        activation_(problem.activation),
        size_(tile_size_of(algorithm)),
        planes_(planes_of(algorithm)),
        is_compact_(algorithm == ConvAlgorithm::Winograd4Compact),
        groups_(problem.conv.groups),
        weights_(problem.conv, algorithm, kernels_),
        tiles_(problem, size_),
        pixels_(tiles_.images() * tiles_.frame_pixels()),
        frame_channels_(weights_.channels / weights_.frames),
        pixel_step_(problem.input_step),
        input_width_(round_up(weights_.channels, kernels_.lanes)),
        output_width_(round_up(weights_.filters, kernels_.lanes)) {
    cut_batches(problem.threads);
    const int64_t most = ceil_div(tiles_.count(), batches_);
    // An odd number of cache lines between planes spreads a tile over the cache's sets.
    input_step_ = round_up(most * input_width_, 32) + 16;
    output_step_ = round_up(most * output_width_, 32) + 16;
    batch_bytes_ = float_bytes(planes_ * (input_step_ + output_step_));
    sharers_ = shares_batches_ ? static_cast<int>(ceil_div(2 * problem.threads, planes_)) : 1;
    for (const int64_t rows : {most, std::max<int64_t>(most - 1, 1)}) {
      gemms_.emplace_back(kernels_, problem.conv.is_paired, RowLayout::matrix(rows, input_width_),
                          std::vector<int64_t>{0}, weights_.channels, weights_.filters, sharers_);
      thread_bytes_ = std::max(thread_bytes_, gemms_.back().thread_bytes());
    }
    if (algorithm == ConvAlgorithm::Winograd2BFloat16) {
      bfloat16_.emplace(kernels_, weights_.channels, weights_.filters);
      thread_bytes_ = float_bytes(bfloat16_->scratch_size());
    }
    direct_.emplace(direct_gemm());
    kernel = !problem.conv.is_paired ? kConvAlgorithmNames.at(static_cast<size_t>(algorithm))
             : size_ == 2            ? "paired_winograd2"
                                     : "paired_winograd4";
    scratch_bytes = float_bytes(2 * groups_ * pixels_);
    batches_offset_ = thread_bytes_ * problem.threads;
    cache_block_bytes = batches_offset_ + batch_bytes_ * (shares_batches_ ? 1 : problem.threads);
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    launch.team.for_ranges(pixels_, kElementsPerTask / (groups_ * weights_.channels),
                           [&](int64_t first, int64_t last, int) {
                             for (int64_t group = 0; group < groups_; ++group) {
                               measure(group_of(launch, group), first, last);
                             }
                           });
    if (shares_batches_) {
      for (int64_t batch = 0; batch < groups_ * batches_; ++batch) {
        run_batch(launch, batch, 0, launch.team);
      }
      return;
    }
    launch.team.for_each(groups_ * batches_, [&](int64_t batch, int thread) {
      Team alone;
      run_batch(launch, batch, thread, alone);
    });
  }

 private:
  static constexpr int64_t kTaps = 9;

  /// One group's part of each tensor.
  struct Group {
    const float* input;
    float* upper_energies;
    float* lower_energies;  ///< The same array, if the gains are the same.
    const float* weights;
    const float* bias;
    const float* residual;
    float* output;
  };

  using Frames = std::array<const float*, kMostWinogradFrames>;

  /// A pixel of each input frame that an output image reads. It is null in the padding.
  Frames frames_at(const Group& group, int64_t image, int64_t pixel) const {
    Frames frames{};
    for (int64_t frame = 0; frame < weights_.frames; ++frame) {
      const int64_t source = tiles_.input_frame(image, frame);
      if (source < 0) continue;
      frames[frame] = group.input + (source * tiles_.frame_pixels() + pixel) * pixel_step_;
    }
    return frames;
  }

  /// Finds the energies of some pixels, a few at a time so that a second pass finds them in cache.
  void measure(const Group& group, int64_t first, int64_t last) const {
    constexpr int64_t kMostPixels = 128;
    const int64_t area = tiles_.frame_pixels();
    for (int64_t count = 0; first < last; first += count) {
      count = std::min({kMostPixels, last - first, area - first % area});
      const Frames frames = frames_at(group, first / area, first % area);
      const auto add_up = [&](const float* gains, float* energies) {
        std::array<float, kMostPixels> of_frame;  // NOLINT(*-member-init)
        std::fill_n(energies, count, 0.0F);
        for (int64_t frame = 0; frame < weights_.frames; ++frame) {
          if (frames[frame] == nullptr) continue;
          kernels_.pixel_energies(frames[frame], count, pixel_step_, frame_channels_,
                                  gains + frame * frame_channels_, of_frame.data());
          kernels_.binary(BinaryOp::Add, {energies, 0, false}, {of_frame.data(), 0, false},
                          energies, 1, count);
        }
      };
      add_up(group.weights + weights_.upper_gains, group.upper_energies + first);
      if (group.lower_energies == group.upper_energies) continue;
      add_up(group.weights + weights_.lower_gains, group.lower_energies + first);
    }
  }

  /// A batch's transforms should stay in cache, but each batch reads all the weights again.
  void cut_batches(int threads) {
    constexpr int64_t kLeast = 24;
    const int64_t tiles = tiles_.count();
    const int64_t cache = level2_cache_bytes() / int64_t{sizeof(float)};
    const int64_t wanted = std::max(cache / 2 / (planes_ * (input_width_ + output_width_)),
                                    weights_.direct > 8 * cache ? 2 * kLeast : kLeast);
    // Weights that stay in the cache can serve shorter batches.
    const int64_t fewest = weights_.direct <= cache ? 6 : wanted * 3 / 4;
    shares_batches_ = groups_ % threads != 0 && groups_ * tiles < fewest * threads;
    const int64_t takers = shares_batches_ ? 1 : threads / std::gcd<int64_t>(threads, groups_);
    // Threads that share a batch have all their caches for it.
    const int64_t size = shares_batches_ ? wanted * threads : wanted;
    batches_ = std::min(
        tiles, std::max<int64_t>((tiles + size * takers / 2) / (size * takers), 1) * takers);
  }

  /// Direct convolution of one tile, whose pixels are stored one in each plane.
  Gemm direct_gemm() const {
    const int64_t row_step = (size_ + 2) * input_step_;
    std::vector<int64_t> taps(kTaps);
    for (int64_t tap = 0; tap < kTaps; ++tap)
      taps[tap] = tap / 3 * row_step + tap % 3 * input_step_;
    const RowLayout rows{{1, 1, size_, size_}, {0, 0, row_step, input_step_}};
    return {*kernels_.gemm, rows, std::move(taps), weights_.channels, weights_.filters, 1};
  }

  Group group_of(const Launch& launch, int64_t group) const {
    const int64_t filter = group * weights_.filters;
    const float* weights = launch.input(1) + group * weights_.size;
    const bool has_one_gain =
        std::memcmp(weights + weights_.upper_gains, weights + weights_.lower_gains,
                    weights_.channels * sizeof(float)) == 0;
    float* energies = scratch_floats(launch) + 2 * group * pixels_;
    return {launch.input(0) + group * frame_channels_,
            energies,
            has_one_gain ? energies : energies + pixels_,
            weights,
            shifted(launch.input(ops::kBiasInput), filter),
            shifted(launch.input(ops::kResidualInput), filter),
            launch.output() + filter};
  }

  /// `index` counts through the batches of all groups. `taker` is the first thread of the team.
  void run_batch(const Launch& launch, int64_t index, int taker, Team& team) const {
    const Group group = group_of(launch, index / batches_);
    const int64_t first = tiles_.count() * (index % batches_) / batches_;
    const int64_t count = tiles_.count() * (index % batches_ + 1) / batches_ - first;
    auto* inputs =
        reinterpret_cast<float*>(launch.cache_blocks + batches_offset_ + taker * batch_bytes_);
    float* outputs = inputs + planes_ * input_step_;
    const auto place_of = [&](int64_t i) {
      return tiles_.place(first + i, input_step_, output_step_);
    };

    for_each_slice(team, count, frame_channels_, [&](int64_t i, int64_t at, int64_t channels) {
      const WinogradPlace place = place_of(i);
      const Frames frames = frames_at(group, place.image, place.first_pixel);
      WinogradTile tile = place.input;
      tile.channels = channels;
      for (int64_t frame = 0; frame < weights_.frames; ++frame) {
        // An image with no rows is all padding.
        tile.height = frames[frame] == nullptr ? 0 : place.input.height;
        kernels_.winograd_input(tile, shifted(frames[frame], at),
                                inputs + i * input_width_ + frame * frame_channels_ + at);
      }
    });
    if (is_compact_) {
      multiply_compactly(group, count, inputs, outputs, team);
    } else if (bfloat16_) {
      team.for_each(planes_ * sharers_, [&](int64_t task, int thread) {
        const int64_t plane = task % planes_;
        bfloat16_->run(
            {inputs + plane * input_step_, count, input_width_,
             group.weights + plane * weights_.plane_size, outputs + plane * output_step_,
             output_width_, task / planes_, sharers_, plane + 1 < planes_},
            reinterpret_cast<float*>(launch.cache_blocks + (taker + thread) * thread_bytes_));
      });
    } else {
      const auto of_plane = [&](int64_t plane) {
        return GemmOperands{inputs + plane * input_step_,
                            group.weights + plane * weights_.plane_size,
                            outputs + plane * output_step_, output_width_};
      };
      gemms_[count == ceil_div(tiles_.count(), batches_) ? 0 : 1].run(
          planes_, of_plane, team, launch.cache_blocks + taker * thread_bytes_);
    }
    for_each_slice(team, count, weights_.filters, [&](int64_t i, int64_t at, int64_t filters) {
      WinogradPlace place = place_of(i);
      if (place.rows <= 0 || place.columns <= 0) return;
      float* sums = outputs + i * output_width_;
      const Frames frames = frames_at(group, place.image, place.first_pixel);
      const int64_t pixel = place.image * tiles_.frame_pixels() + place.first_pixel;
      if (!is_tile_safe(place.input, place.rows, place.columns,
                        std::span(frames).first(weights_.frames),
                        {group.upper_energies + pixel, group.lower_energies + pixel})) {
        if (at == 0) run_directly(group, place, frames, inputs + i * input_width_, sums);
        return;
      }
      place.output.channels = filters;
      kernels_.winograd_output(place.output, sums + at, shifted(group.bias, at),
                               shifted(group.residual, place.first_result + at), activation_,
                               group.output + place.first_result + at);
    });
  }

  /// Calls body(tile, first channel, channels). Tiles are cut only if threads would have too few.
  template <class Body>
  void for_each_slice(Team& team, int64_t tiles, int64_t channels, const Body& body) const {
    constexpr int64_t kLeastChannels = 64;
    const int64_t cuts = team.size() == 1 ? 1 : ceil_div(2 * team.size(), tiles);
    const int64_t width = round_up(ceil_div(channels, cuts), kLeastChannels);
    const int64_t slices = ceil_div(channels, width);
    team.for_each(tiles * slices, [&](int64_t task, int) {
      const int64_t at = task / tiles * width;
      body(task % tiles, at, std::min(width, channels - at));
    });
  }

  void multiply_compactly(const Group& group, int64_t tiles, const float* inputs, float* outputs,
                          Team& team) const {
    const int64_t vectors = output_width_ / kernels_.lanes;
    const int64_t fours = ceil_div(tiles, CompactWinograd::kTiles);
    const int64_t parts =
        std::min(vectors % team.size() == 0 ? 1 : ceil_div(4 * team.size(), vectors), fours);
    team.for_each(vectors * parts, [&](int64_t task, int) {
      const int64_t filter = task / parts * kernels_.lanes;
      const auto bound = [&](int64_t part) {
        return std::min(fours * part / parts * CompactWinograd::kTiles, tiles);
      };
      const int64_t tile = bound(task % parts);
      kernels_.compact_winograd(
          {group.weights + filter * kTaps * weights_.channels, weights_.channels,
           bound(task % parts + 1) - tile, inputs + tile * input_width_, input_step_, input_width_,
           outputs + tile * output_width_ + filter, output_step_, output_width_});
    });
  }

  /// The tile's slots in the planes are no longer needed, so they hold its pixels and its results.
  void run_directly(const Group& group, const WinogradPlace& place, const Frames& frames,
                    float* pixels, float* results) const {
    const WinogradTile& in = place.input;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      const int64_t row = in.top + plane / (size_ + 2);
      const int64_t column = in.left + plane % (size_ + 2);
      const bool is_inside = row >= 0 && row < in.height && column >= 0 && column < in.width;
      const int64_t pixel = row * in.row_pixels + column * in.column_pixels;
      for (int64_t frame = 0; frame < weights_.frames; ++frame) {
        float* to = pixels + plane * input_step_ + frame * frame_channels_;
        if (is_inside && frames[frame] != nullptr) {
          std::copy_n(frames[frame] + pixel * in.pixel_step, frame_channels_, to);
        } else {
          std::fill_n(to, frame_channels_, 0.0F);
        }
      }
    }
    direct_->run({pixels, group.weights + weights_.direct, results, output_step_, group.bias});

    const WinogradTile& out = place.output;
    for (int64_t row = 0; row < place.rows; ++row) {
      for (int64_t column = 0; column < place.columns; ++column) {
        const int64_t pixel =
            (out.top + row) * out.row_pixels + (out.left + column) * out.column_pixels;
        const int64_t at = place.first_result + pixel * out.pixel_step;
        float* sums = results + (row * size_ + column) * output_step_;
        if (group.residual != nullptr) {
          kernels_.binary(BinaryOp::Add, {sums, 0, false}, {group.residual + at, 0, false}, sums, 1,
                          out.channels);
        }
        kernels_.activate(activation_, sums, group.output + at, out.channels);
      }
    }
  }

  const Kernels& kernels_;
  Activation activation_;
  int size_;
  int64_t planes_;
  bool is_compact_;
  int64_t groups_;
  WinogradLayout weights_;
  WinogradTiles tiles_;
  int64_t pixels_;  ///< That have energies: an input frame's for each output image.
  int64_t frame_channels_;
  int64_t pixel_step_;  ///< Of the input.
  // The floats of a tile in a plane.
  int64_t input_width_;
  int64_t output_width_;
  bool shares_batches_ = false;
  int64_t batches_ = 1;           ///< Of each group.
  std::vector<LayerGemm> gemms_;  ///< For the larger batches, and for those of one tile less.
  std::optional<BFloat16Gemm> bfloat16_;  ///< If set, it takes their place.
  int sharers_;                           ///< The threads that share each plane's GEMM.
  int64_t input_step_;
  int64_t output_step_;
  // The cache blocks hold each thread's memory for the GEMMs, and then the batches.
  uint64_t thread_bytes_ = 0;
  uint64_t batches_offset_;
  uint64_t batch_bytes_;
  std::optional<Gemm> direct_;
};

}  // namespace

StepPtr bind_winograd_conv(const ConvProblem& problem, ConvAlgorithm algorithm) {
  return std::make_unique<WinogradStep>(problem, algorithm);
}

}  // namespace ferrule::cpu
