#include "backends/cpu/lowering/algorithms.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/winograd_guard.h"
#include "base/tensors.h"

namespace ferrule::cpu {
namespace {

/// One algorithm, ready to run.
struct Finalist {
  ConvAlgorithm algorithm;
  Tensor weights;
  StepPtr step;
  std::chrono::duration<double> best = std::chrono::hours(1);
};

}  // namespace

std::vector<ConvAlgorithm> rank_algorithms(const ConvShape& conv, const ir::Constant& weights,
                                           const ir::Dims& output, const Kernels& kernels) {
  using enum ConvAlgorithm;
  if (conv.allows(Depthwise, kernels)) return {Depthwise};
  if (!conv.allows(Winograd4, kernels)) return {Direct};

  // A free spatial size is guessed from the number of channels.
  const int64_t usual = std::clamp<int64_t>(4096 / conv.output_channels, 7, 64);
  const auto size = [&](size_t axis, int64_t fallback) {
    return axis < output.size() && output[axis].is_constant() ? output[axis].value() : fallback;
  };
  const auto inputs = static_cast<double>(conv.input_channels);
  const auto outputs = static_cast<double>(conv.output_channels);
  // In multiply-adds: what a weight costs to fetch from memory, and an element to transform.
  const double fetch = 12 + kernels.lanes / 2.0;
  constexpr double kTransform = 24;
  const auto time = [&](ConvAlgorithm algorithm) {
    const int64_t tile = algorithm == Direct ? 1 : algorithm == Winograd2 ? 2 : 4;
    const double tiles =
        static_cast<double>(size(0, 1)) *
        static_cast<double>(ceil_div(size(1, usual), tile) * ceil_div(size(2, usual), tile));
    const double multiply_adds = std::max(tiles, fetch) * inputs * outputs;
    // Winograd costs memory and some accuracy, so it has to win clearly.
    if (algorithm == Direct) return 0.85 * 9 * multiply_adds;
    return static_cast<double>((tile + 2) * (tile + 2)) *
           (multiply_adds + kTransform * tiles * (inputs + outputs));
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
                             const ir::Constant& weights, const Shape& input, size_t layers_left) {
  constexpr int kFewestRounds = 2;
  constexpr int kMostRounds = 30;
  const ops::Window window = conv.window.place(middle_axes(input), conv.window.kernel_shape);
  const std::string key = fmt::format("{} {} {}", input, conv.output_channels, window.output);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const int64_t pixels = input[0] * element_count(window.output);
  if (left_.count() <= 0 || pixels == 0) return ranked[0];

  const Clock::time_point begin = Clock::now();
  const ConvProblem problem{kernels_, conv, window, input[0], {}, team_.size()};
  std::vector<Finalist> finalists;
  uint64_t scratch_bytes = 0;
  for (const ConvAlgorithm algorithm : ranked) {
    Tensor packed = uninitialized(DataType::Float32, {conv.packed_size(algorithm, kernels_)});
    pack_conv_weights(conv, algorithm, weights, kernels_, packed.data<float>(), team_);
    finalists.push_back({algorithm, std::move(packed), bind_conv(problem, algorithm)});
    scratch_bytes = std::max(scratch_bytes, finalists.back().step->scratch_bytes);
  }
  Tensor x = uninitialized(DataType::Float32, input);
  Tensor y = uninitialized(DataType::Float32, {pixels, conv.output_channels});
  const std::shared_ptr<void> scratch = allocate(scratch_bytes);
  void* const output = y.raw_data();

  const auto share = left_ / static_cast<double>(std::max<size_t>(layers_left, 1));
  for (int round = 0;
       round < kMostRounds && (round < kFewestRounds || Clock::now() - begin < share); ++round) {
    for (Finalist& finalist : finalists) {
      // Imitates a run of the model, in which the weights are not in the cache but the input has
      // just been written.
      evict();
      std::fill_n(x.data<float>(), x.size(), 1.0F);
      const std::array<const void*, 2> inputs{x.raw_data(), finalist.weights.raw_data()};
      const Clock::time_point start = Clock::now();
      finalist.step->run({inputs, {&output, 1}, static_cast<std::byte*>(scratch.get()), team_});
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
