#include "backends/cpu/lowering/narrow_weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/convert.h"

namespace ferrule::cpu {
namespace {

/// Visits each filter as dense floats, until `visit` returns false for one.
bool for_each_filter(const MatrixView& weights, const Kernels& kernels, Team& team,
                     FunctionRef<bool(int64_t, std::span<float>)> visit) {
  constexpr int64_t kAtOnce = 16;
  std::atomic<bool> goes_on = true;
  const int64_t depth = weights.depth;
  team.for_ranges(ceil_div(weights.columns, kAtOnce), 1, [&](int64_t first, int64_t last, int) {
    std::vector<float> filters(kAtOnce * depth);
    for (int64_t filter = first * kAtOnce; filter < last * kAtOnce && goes_on; filter += kAtOnce) {
      const int64_t count = std::min(kAtOnce, weights.columns - filter);
      const auto* from = static_cast<const std::byte*>(weights.data) +
                         filter * weights.column_step * sizeof(float);
      if (weights.depth_step == 1) {
        std::memcpy(filters.data(), from, count * depth * sizeof(float));
      } else {
        kernels.transpose(from, weights.depth_step, filters.data(), depth, depth, count);
      }
      for (int64_t i = 0; i < count; ++i) {
        if (!visit(filter + i, std::span(filters).subspan(i * depth, depth))) goes_on = false;
      }
    }
  });
  return goes_on;
}

bool lies_on_grid(std::span<const float> filter, float scale, int16_t* multiples) {
  // Room for the rounding of a few multiplications.
  constexpr float kTolerance = 1e-6F;
  constexpr float kToWhole = 0x1.8p23F;
  const float inverse = 1 / scale;
  for (const float weight : filter) {
    const float steps = weight * inverse;
    const float whole = steps + kToWhole - kToWhole;
    if (!(std::abs(steps - whole) <= kTolerance * std::abs(whole))) return false;
    *multiples++ = static_cast<int16_t>(whole);
  }
  return true;
}

/// The largest scale of which the filter's weights are multiples, or 0.
float find_grid(std::span<const float> filter, int16_t* multiples) {
  float largest = 0;
  for (const float weight : filter) largest = std::max(largest, std::abs(weight));
  if (largest == 0) largest = 1;
  for (int steps = 1; steps <= 255; ++steps) {
    const float scale = largest / static_cast<float>(steps);
    if (!std::isnormal(scale)) break;
    if (lies_on_grid(filter, scale, multiples)) return scale;
  }
  return 0;
}

}  // namespace

std::optional<NarrowWeights> as_whole_numbers(const MatrixView& weights, const Kernels& kernels,
                                              Team& team) {
  NarrowWeights result{std::vector<int16_t>(weights.depth * weights.columns),
                       std::vector<float>(weights.columns), std::vector<int32_t>(weights.columns)};
  std::atomic<bool> fit_bytes = true;
  const auto take = [&](int64_t index, std::span<const float> filter) {
    const std::span multiples(result.elements.data() + index * weights.depth, filter.size());
    float scale = find_grid(filter, multiples.data());
    if (scale == 0) return false;
    int64_t sum = 0;
    int64_t magnitude = 0;
    int lowest = 0;
    int highest = 0;
    for (const int multiple : multiples) {
      sum += multiple;
      magnitude += std::abs(multiple);
      lowest = std::min(lowest, multiple);
      highest = std::max(highest, multiple);
    }
    // A negative factor has turned -128 round.
    if (highest == 128 && lowest > -128) {
      for (int16_t& multiple : multiples) multiple = static_cast<int16_t>(-multiple);
      scale = -scale;
      sum = -sum;
    } else if (highest > 127 || lowest < -128) {
      fit_bytes = false;
    }
    result.scales[index] = scale;
    result.sums[index] = static_cast<int32_t>(sum);
    return 255 * magnitude <= INT32_MAX;
  };
  if (!for_each_filter(weights, kernels, team, take)) return std::nullopt;
  result.fit_bytes = fit_bytes;
  return result;
}

NarrowWeights as_halves(const MatrixView& weights, DataType type, const Kernels& kernels,
                        Team& team) {
  NarrowWeights result{std::vector<int16_t>(weights.depth * weights.columns)};
  if (type == DataType::Float16) result.scales.resize(weights.columns);
  for_each_filter(weights, kernels, team, [&](int64_t index, std::span<float> filter) {
    int16_t* to = result.elements.data() + index * weights.depth;
    if (type == DataType::BFloat16) {
      kernels.narrow.to_bfloat16(filter.data(), to, weights.depth);
    } else {
      float low = 0;
      float high = 0;
      kernels.narrow.widen_range(filter.data(), weights.depth, low, high);
      int exponent = 0;
      if (std::isfinite(high - low)) std::frexp(std::max(-low, high), &exponent);
      exponent = std::clamp(exponent - 15, -100, 100);
      const float scale = result.scales[index] = std::ldexp(1.0F, exponent);
      for (float& weight : filter) weight *= 1 / scale;
      convert(filter.data(), DataType::Float32, to, type, weights.depth);
    }
    return true;
  });
  return result;
}

void pack_narrow(const NarrowWeights& weights, const NarrowLayout& layout, const Kernels& kernels,
                 std::byte* packed, Team& team) {
  const ConvShape& conv = layout.conv;
  const int64_t taps = conv.taps();
  const int64_t channels = conv.input_channels / conv.groups;
  const int64_t depth = taps * channels;
  const int64_t per_word = layout.per_word();
  // Which of a filter's weights each place in its column holds; -1 for none.
  std::vector<int64_t> sources(layout.words() * per_word, -1);
  for (int64_t run = 0; run < layout.runs; ++run) {
    for (int64_t i = 0; i < layout.run_length; ++i) {
      const int64_t position = run * layout.run_length + i;
      sources[run * layout.run_words() * per_word + i] =
          layout.is_depthwise ? i * layout.runs + run
                              : position % channels * taps + position / channels;
    }
  }

  const int64_t panels = ceil_div(layout.columns, kernels.panel_width);
  const auto pack_panel = [&]<class T>(int64_t task, T* /*element*/) {
    const int64_t first = task % panels * kernels.panel_width;
    const int64_t count = std::min<int64_t>(kernels.panel_width, layout.columns - first);
    const int64_t width = round_up(count, kernels.lanes);
    auto* to = reinterpret_cast<T*>(packed + task / panels * layout.matrix_bytes() +
                                    first * layout.words() * layout.word_bytes());
    std::fill_n(to, width * std::ssize(sources), 0);
    const int16_t* filters = &weights.elements[(task / panels * layout.columns + first) * depth];
    for (int64_t place = 0; place < std::ssize(sources); ++place) {
      if (sources[place] < 0) continue;
      const int16_t* from = filters + sources[place];
      T* row = to + place / per_word * per_word * width + place % per_word;
      for (int64_t j = 0; j < count; ++j) row[j * per_word] = static_cast<T>(from[j * depth]);
    }
  };
  team.for_ranges(layout.matrices * panels, 1, [&](int64_t first, int64_t last, int) {
    for (int64_t task = first; task < last; ++task) {
      if (layout.operands == Operands::Quads) {
        pack_panel(task, static_cast<int8_t*>(nullptr));
      } else {
        pack_panel(task, static_cast<int16_t*>(nullptr));
      }
    }
  });
}

}  // namespace ferrule::cpu
