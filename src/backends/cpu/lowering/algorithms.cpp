#include "backends/cpu/lowering/algorithms.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/winograd_guard.h"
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
  // A free spatial size is guessed from the number of channels.
  const int64_t usual = std::clamp<int64_t>(4096 / conv.output_channels, 7, 64);
  const auto size = [&](size_t axis, int64_t fallback) {
    return axis < output.size() && output[axis].is_constant() ? output[axis].value() : fallback;
  };
  const int64_t side = algorithm == ConvAlgorithm::Direct ? 1 : tile_size_of(algorithm);
  auto tiles = static_cast<double>(size(0, 1));
  for (size_t axis = 1; axis <= conv.window.kernel_shape.size(); ++axis) {
    tiles *= static_cast<double>(ceil_div(size(axis, usual), side));
  }
  return tiles;
}

}  // namespace

bool gains_by_pairing(const ConvShape& conv, ConvAlgorithm algorithm, const ir::Dims& output,
                      const Kernels& kernels) {
  if (algorithm == ConvAlgorithm::Depthwise) return false;
  const bool is_direct = algorithm == ConvAlgorithm::Direct;
  static const int WN = getenv("WN") ? atoi(getenv("WN")) : 96;
  if (!is_direct && conv.output_channels < WN) return false;
  const auto rows = static_cast<int64_t>(std::min(tiles_of(conv, algorithm, output), 1e9));
  return gains_by_pairing(kernels, rows,
                          (is_direct ? conv.taps() : 1) * conv.input_channels / conv.groups,
                          conv.output_channels / conv.groups);
}

std::vector<ConvAlgorithm> rank_algorithms(const ConvShape& conv, const ir::Constant& weights,
                                           const ir::Dims& output, const Kernels& kernels) {
  using enum ConvAlgorithm;
  if (conv.allows(Depthwise, kernels)) return {Depthwise};
  if (!conv.allows(Winograd4, kernels)) return {Direct};

  const auto inputs = static_cast<double>(conv.input_channels);
  const auto input_lanes = static_cast<double>(round_up(conv.input_channels, kernels.lanes));
  const auto outputs = static_cast<double>(round_up(conv.output_channels, kernels.lanes));
  // In multiply-adds: what a weight costs to fetch from memory, and an element to transform.
  const double fetch = 12 + kernels.lanes / 2.0;
  constexpr double kTransform = 24;
  const auto time = [&](ConvAlgorithm algorithm) {
    const double tiles = tiles_of(conv, algorithm, output);
    const double multiply_adds = std::max(tiles, fetch) * inputs * outputs;
    // Winograd costs memory and some accuracy, so it has to win clearly.
    if (algorithm == Direct) return 0.85 * 9 * multiply_adds;
    return static_cast<double>(planes_of(algorithm)) *
           (multiply_adds + kTransform * tiles * (input_lanes + outputs));
  };
  std::vector<ConvAlgorithm> ranked{Direct, Winograd4, Winograd2};
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](ConvAlgorithm a, ConvAlgorithm b) { return time(a) < time(b); });
  std::erase_if(ranked,
                [&, most = 3 * time(ranked[0])](ConvAlgorithm a) { return time(a) > most; });
  const bool is_only_direct = ranked.size() == 1 && ranked[0] == Direct;
  if (is_only_direct || winograd_channel_gains(weights, kernels).empty()) return {Direct};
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
                             const ir::Constant& weights, const Shape& input, const ir::Dims& output_shape, size_t layers_left) {
  constexpr int kFewestRounds = 2;
  constexpr int kMostRounds = 30;
  const ops::Window window = conv.window.place(middle_axes(input), conv.window.kernel_shape);
  const std::string key = fmt::format("{} {} {}", input, conv.output_channels, window.output);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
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
      return pack_conv_weights(each.conv, algorithm, weights, kernels_, each.weights.data<float>(), team_);
    };
    if (!pack(gains_by_pairing(conv, algorithm, output_shape, kernels_))) pack(false);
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
      finalist.step->run({inputs, {&output, 1}, static_cast<std::byte*>(scratch.get()), team_, static_cast<std::byte*>(cache_blocks.get())});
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
