#include "backends/cpu/lowering/algorithms.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/winograd_guard.h"
#include "backends/cpu/steps/winograd_tiles.h"
#include "base/tensors.h"

namespace ferrule::cpu {
namespace {

/// One algorithm, ready to run.
struct Finalist {
  ConvAlgorithm algorithm;
  ConvShape conv;
  Tensor weights;
  StepPtr step;
  std::chrono::duration<double> best = std::chrono::hours(1);
};

/// The rows of an algorithm's GEMMs: its tiles, which for direct convolution are pixels.
double tiles_of(const ConvShape& conv, ConvAlgorithm algorithm, const ir::Dims& output) {
  // A free spatial size is guessed from the number of channels. A video has fewer frames than rows.
  const int64_t usual = std::clamp<int64_t>(4096 / conv.output_channels, 7, 64);
  const auto size = [&](size_t axis, int64_t fallback) {
    return axis < output.size() && output[axis].is_constant() ? output[axis].value() : fallback;
  };
  const size_t rank = conv.window.kernel_shape.size();
  auto tiles = static_cast<double>(size(0, 1));
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t pixels = size(axis + 1, axis + 2 < rank ? usual / 4 : usual);
    const bool is_tiled = algorithm != ConvAlgorithm::Direct && axis + 2 >= rank;
    tiles *= static_cast<double>(
        is_tiled ? WinogradTiles::along(pixels, conv.window.dilation(axis), tile_size_of(algorithm))
                 : pixels);
  }
  return tiles;
}

/// Whether direct convolution will skip the padding, or for an input of unknown size, may.
bool skips_padding(const ConvShape& conv, const ir::Dims& input) {
  const auto sizes =
      input.size() < 3 ? std::nullopt : ir::to_shape(ir::Dims(input.begin() + 1, input.end() - 1));
  if (!sizes) return std::ranges::any_of(conv.window.dilations, [](int64_t n) { return n > 8; });
  return gains_by_skipping_padding(conv, conv.window.place(*sizes, conv.window.kernel_shape));
}

}  // namespace

bool gains_by_pairing(const ConvShape& conv, ConvAlgorithm algorithm, const UsualShapes& usual,
                      const Kernels& kernels) {
  using enum ConvAlgorithm;
  if (algorithm != Direct && algorithm != Winograd2 && algorithm != Winograd4) return false;
  const int64_t channels = conv.input_channels / conv.groups;
  const int64_t filters = conv.output_channels / conv.groups;
  // Winograd's GEMMs have few rows for their weights, so they need more columns to gain.
  if (algorithm != Direct && filters < 192) return false;
  // Audio synthesis needs the short sums of the plain kernel; see longest_sum_of().
  if (conv.window.kernel_shape.size() == 1 && conv.window.stride(0) == 1 && conv.taps() > 1) {
    return false;
  }
  const auto rows = static_cast<int64_t>(std::min(tiles_of(conv, algorithm, usual.output), 1e9));
  if (algorithm != Direct) {
    return gains_by_pairing(kernels, rows, WinogradLayout(conv, algorithm, kernels).channels,
                            filters);
  }
  return gains_by_pairing(kernels, rows, conv.taps() * channels, filters) &&
         !skips_padding(conv, usual.input);
}

std::vector<ConvAlgorithm> rank_algorithms(const ConvShape& conv, const ir::Constant& weights,
                                           const UsualShapes& usual, const Kernels& kernels) {
  using enum ConvAlgorithm;
  if (conv.allows(Depthwise, kernels)) return {Depthwise};
  if (conv.allows(NarrowGroups, kernels)) return {NarrowGroups};
  if (!conv.allows(Winograd4, kernels)) return {Direct};
  const WinogradLayout layout(conv, Winograd4, kernels);
  // Only direct convolution skips the frames that lie in the padding.
  if (layout.frames > 1 && usual.input.size() == 5 && usual.input[1].is_constant() &&
      2 * usual.input[1].value() <= layout.frames) {
    return {Direct};
  }

  const int64_t channels = layout.channels;
  const auto inputs = static_cast<double>(channels);
  const auto input_lanes = static_cast<double>(round_up(channels, kernels.lanes));
  const auto outputs =
      static_cast<double>(round_up(conv.output_channels / conv.groups, kernels.lanes));
  // In multiply-adds: what a weight costs to fetch from memory, and an element to transform.
  const double fetch = 16 + kernels.lanes / 2.0;
  constexpr double kTransform = 24;
  // The time of the paired and the compact kernel, beside the plain one's.
  constexpr double kPairedTime = 0.8;
  constexpr double kCompactTime = 1.35;
  const auto time = [&](ConvAlgorithm algorithm) {
    const double tiles = tiles_of(conv, algorithm, usual.output);
    const double rows =
        tiles * (gains_by_pairing(conv, algorithm, usual, kernels) ? kPairedTime : 1);
    // Winograd costs memory and some accuracy, so it has to win clearly.
    if (algorithm == Direct) {
      return (skips_padding(conv, usual.input) ? 0.5 : 0.85) * 9 * std::max(rows, fetch) * inputs *
             outputs;
    }
    const double per_weight = algorithm == Winograd4Compact
                                  ? std::max(kCompactTime * 4 * std::ceil(tiles / 4), fetch / 4)
                                  : std::max(rows, fetch);
    return static_cast<double>(planes_of(algorithm)) *
           (per_weight * inputs * outputs + kTransform * tiles * (input_lanes + outputs));
  };
  std::vector<ConvAlgorithm> ranked{Direct, Winograd4, Winograd2};
  if (conv.allows(Winograd4Compact, kernels)) ranked.push_back(Winograd4Compact);
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](ConvAlgorithm a, ConvAlgorithm b) { return time(a) < time(b); });
  std::erase_if(ranked,
                [&, most = 3 * time(ranked[0])](ConvAlgorithm a) { return time(a) > most; });
  if (ranked.size() == 1 && ranked[0] == Direct) return ranked;
  for (int64_t group = 0; group < conv.groups; ++group) {
    const std::optional<WinogradGains> gains = winograd_gains(weights, conv.groups, group, kernels);
    if (!gains) return {Direct};
    if (gains->suit_large_tiles()) continue;
    std::erase_if(ranked, [](ConvAlgorithm a) { return a == Winograd4 || a == Winograd4Compact; });
  }
  if (ranked.empty()) return {Winograd2};
  return ranked;
}

Tuner::Tuner(const Kernels& kernels, Team& team, double seconds, size_t model_bytes)
    : kernels_(kernels),
      team_(team),
      left_(seconds),
      other_weights_(std::min(model_bytes, size_t{64} << 20) / sizeof(float), 1) {}

void Tuner::evict() {
  team_.for_ranges(std::ssize(other_weights_), 1, [&](int64_t first, int64_t last, int) {
    kernels_.sum(other_weights_.data() + first, last - first);
  });
}

ConvAlgorithm Tuner::fastest(const std::vector<ConvAlgorithm>& ranked, const ConvShape& conv,
                             const ir::Constant& weights, const UsualShapes& usual,
                             size_t layers_left) {
  constexpr int kFewestRounds = 2;
  constexpr int kMostRounds = 30;
  const Shape input = *ir::to_shape(usual.input);
  const ops::Window window = conv.window.place(middle_axes(input), conv.window.kernel_shape);
  const std::string key = fmt::format("{} {} {} {} {} {}", input, conv.output_channels, conv.groups,
                                      conv.taps(), window.dilations, window.output);
  // What won for a layer of the same sizes may not be safe for these weights.
  const auto found = known_.find(key);
  if (found != known_.end() && std::ranges::count(ranked, found->second) > 0) return found->second;
  const int64_t pixels = input[0] * element_count(window.output);
  if (left_.count() <= 0 || pixels == 0) return ranked[0];

  const Clock::time_point begin = Clock::now();
  std::deque<Finalist> finalists;  // A step refers to its finalist's ConvShape.
  uint64_t scratch_bytes = 0;
  uint64_t cache_block_bytes = 0;
  for (const ConvAlgorithm algorithm : ranked) {
    finalists.push_back({algorithm, conv});
    Finalist& each = finalists.back();
    const auto pack = [&](bool is_paired) {
      each.conv.is_paired = is_paired;
      each.weights = uninitialized(DataType::Float32, {each.conv.packed_size(algorithm, kernels_)});
      return pack_conv_weights(each.conv, algorithm, weights, kernels_, each.weights.data<float>(),
                               team_);
    };
    if (!pack(gains_by_pairing(conv, algorithm, usual, kernels_))) pack(false);
    each.step = bind_conv({kernels_, each.conv, window, input[0], {}, team_.size()}, algorithm);
    scratch_bytes = std::max(scratch_bytes, each.step->scratch_bytes);
    cache_block_bytes = std::max(cache_block_bytes, each.step->cache_block_bytes);
  }
  Tensor x = uninitialized(DataType::Float32, input);
  Tensor y = uninitialized(DataType::Float32, {pixels, conv.output_channels});
  const std::shared_ptr<void> scratch = allocate(scratch_bytes);
  const std::shared_ptr<void> cache_blocks = allocate(cache_block_bytes);
  void* const output = y.raw_data();

  const auto share = left_ / static_cast<double>(std::max<size_t>(layers_left, 1));
  for (int round = 0;
       round < kMostRounds && (round < kFewestRounds || Clock::now() - begin < share); ++round) {
    for (Finalist& finalist : finalists) {
      // Imitates a run of the model, in which the weights are not in the cache but the input has
      // just been written.
      evict();
      // The value has every bit in use, or the paired kernel would decline the rows.
      std::fill_n(x.data<float>(), x.size(), 0.7F);
      const std::array<const void*, 2> inputs{x.raw_data(), finalist.weights.raw_data()};
      const Clock::time_point start = Clock::now();
      finalist.step->run({inputs,
                          {&output, 1},
                          static_cast<std::byte*>(scratch.get()),
                          team_,
                          static_cast<std::byte*>(cache_blocks.get())});
      finalist.best = std::min<decltype(left_)>(finalist.best, Clock::now() - start);
    }
  }
  left_ -= Clock::now() - begin;
  finalists[0].best *= 0.97;
  return known_[key] =
             std::min_element(finalists.begin(), finalists.end(), [](const auto& a, const auto& b) {
               return a.best < b.best;
             })->algorithm;
}

}  // namespace ferrule::cpu
