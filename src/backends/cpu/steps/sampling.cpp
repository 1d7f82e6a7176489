// GridSample and RoiAlign. The taps of some positions are listed once, and applied to each channel.
#include <algorithm>
#include <array>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "ops/vision/sampler.h"

namespace ferrule::cpu {
namespace {

class SamplingStep final : public runtime::Step {
 public:
  SamplingStep(const ops::Sampler& sampler, const Shape& x, const Shape& y)
      : sampler_(sampler),
        x_(x),
        plane_(product(x, 2, x.size())),
        groups_(y[0]),
        positions_(product(y, 2, y.size())),
        chunks_(ceil_div(positions_, kChunk)) {
    kernel = "sample";
  }

  void run(const Launch& launch) const override {
    const ops::Sampler::Inputs inputs{x_, positions_, launch.input(1), launch.input<int64_t>(2)};
    const int64_t grain = kElementsPerTask / 8 / (std::min(positions_, kChunk) * (x_[1] + 8));
    launch.team.for_ranges(groups_ * chunks_, grain, [&](int64_t task, int64_t last, int) {
      Table table;
      for (; task < last; ++task) run_task(launch, inputs, task / chunks_, task % chunks_, table);
    });
  }

 private:
  static constexpr int64_t kChunk = 128;

  struct Table {
    std::vector<ops::Stencil::Tap> taps;
    std::vector<float> weights;
    int64_t count = 0;
    std::array<size_t, kChunk + 1> starts{};
    std::array<float, kChunk> divisors{};
  };

  void run_task(const Launch& launch, const ops::Sampler::Inputs& inputs, int64_t group,
                int64_t chunk, Table& table) const {
    const int64_t channels = x_[1];
    const float* x = launch.input(0) + sampler_.image_of(inputs, group) * channels * plane_;
    float* y = launch.output() + group * channels * positions_ + chunk * kChunk;
    table.taps.clear();
    table.count = std::min(kChunk, positions_ - chunk * kChunk);
    for (int64_t i = 0; i < table.count; ++i) {
      table.divisors[i] = sampler_.add_taps(inputs, group, chunk * kChunk + i, table.taps);
      table.starts[i + 1] = table.taps.size();
    }
    table.weights.resize(table.taps.size());
    std::ranges::transform(table.taps, table.weights.begin(),
                           [](const auto& tap) { return static_cast<float>(tap.weight); });
    int64_t c = 0;
    for (; c + 8 <= channels; c += 8) apply<8>(table, x + c * plane_, y + c * positions_);
    for (; c < channels; ++c) apply<1>(table, x + c * plane_, y + c * positions_);
  }

  template <int kChannels>
  void apply(const Table& table, const float* x, float* y) const {
    // A large region's bin has thousands of taps. Short partial sums keep it accurate.
    constexpr size_t kShortSum = 256;
    for (int64_t i = 0; i < table.count; ++i) {
      std::array<float, kChannels> totals{};
      for (size_t at = table.starts[i]; at < table.starts[i + 1];) {
        std::array<float, kChannels> sums{};
        for (const size_t end = std::min(at + kShortSum, table.starts[i + 1]); at < end; ++at) {
          const float* pixel = x + table.taps[at].index;
          for (int c = 0; c < kChannels; ++c) sums[c] += pixel[c * plane_] * table.weights[at];
        }
        for (int c = 0; c < kChannels; ++c) totals[c] += sums[c];
      }
      for (float& total : totals) total /= table.divisors[i];
      for (int c = 0; c < kChannels; ++c) y[c * positions_ + i] = totals[c];
    }
  }

  const ops::Sampler& sampler_;
  Shape x_;
  int64_t plane_;
  int64_t groups_;
  int64_t positions_;
  int64_t chunks_;
};

}  // namespace

StepPtr bind_sampling(const Binding& binding, const Kernels& /*kernels*/) {
  const auto& sampler = dynamic_cast<const ops::Sampler&>(binding.op);
  const Shape x = binding.input_shape(0);
  if (!sampler.is_weighted_sum() || x.size() > 2 + ops::Sampler::kMostAxes ||
      element_count(x) == 0 || binding.rule.type(1) != DataType::Float32 ||
      (binding.rule.has(2) && binding.rule.type(2) != DataType::Int64)) {
    return nullptr;
  }
  return std::make_unique<SamplingStep>(sampler, x, binding.output_shape());
}

}  // namespace ferrule::cpu
