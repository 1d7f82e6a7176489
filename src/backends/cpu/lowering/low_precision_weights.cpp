#include "backends/cpu/lowering/low_precision_weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/convert.h"

namespace ferrule::cpu {
namespace {

/// Visits each filter as dense floats.
void for_each_filter(const MatrixView& weights, const Kernels& kernels, Team& team,
                     FunctionRef<void(int64_t, std::span<float>)> visit) {
  constexpr int64_t kAtOnce = 16;
  const int64_t depth = weights.depth;
  team.for_ranges(ceil_div(weights.columns, kAtOnce), 1, [&](int64_t first, int64_t last, int) {
    std::vector<float> filters(kAtOnce * depth);
    for (int64_t filter = first * kAtOnce; filter < last * kAtOnce; filter += kAtOnce) {
      const int64_t count = std::min(kAtOnce, weights.columns - filter);
      const auto* from = static_cast<const std::byte*>(weights.data) +
                         filter * weights.column_step * sizeof(float);
      if (weights.depth_step == 1) {
        std::memcpy(filters.data(), from, count * depth * sizeof(float));
      } else {
        kernels.transpose(from, weights.depth_step, filters.data(), depth, depth, count);
      }
      for (int64_t i = 0; i < count; ++i) {
        visit(filter + i, std::span(filters).subspan(i * depth, depth));
      }
    }
  });
}

/// Copies filters [first, last) to `to`, which starts at filter 0, and subtracts their zero points.
template <class T>
void centre_filters(const ir::QuantizedTensor& weights, size_t axis, int64_t first, int64_t last,
                    int16_t* to) {
  const int64_t filters = weights.values.shape()[axis];
  const int64_t depth = weights.values.size() / filters;
  const int64_t step = axis == 0 ? 1 : filters;
  // In a matrix with a filter in each column, a band of rows stays in the cache for all columns.
  constexpr int64_t kBand = 256;
  for (int64_t band = 0; band < depth; band += kBand) {
    const int64_t end = std::min(band + kBand, depth);
    for (int64_t filter = first; filter < last; ++filter) {
      const T* from = weights.values.data<T>() + filter * (axis == 0 ? depth : 1);
      const int32_t zero_point = weights.params_of(filter).zero_point;
      for (int64_t k = band; k < end; ++k) {
        to[filter * depth + k] = static_cast<int16_t>(from[k * step] - zero_point);
      }
    }
  }
}

}  // namespace

std::optional<LowPrecisionWeights> as_integer_filters(const ir::QuantizedTensor& weights,
                                                      size_t axis, Team& team) {
  const auto is_denormal = [](const QuantParams& each) {
    return each.scale != 0 && !std::isnormal(each.scale);
  };
  if (!weights.is_uniform_within(axis) || std::ranges::any_of(weights.params, is_denormal)) {
    return std::nullopt;
  }
  const int64_t filters = weights.values.shape()[axis];
  const int64_t depth = weights.values.size() / filters;
  LowPrecisionWeights result{std::vector<int16_t>(depth * filters), std::vector<float>(filters),
                             std::vector<int32_t>(filters)};
  const auto centre =
      weights.values.type() == DataType::Int8 ? centre_filters<int8_t> : centre_filters<uint8_t>;
  std::atomic<bool> fit_bytes = true;
  std::atomic<bool> may_overflow = false;
  constexpr int64_t kFiltersPerTask = 64;
  team.for_ranges(filters, kFiltersPerTask, [&](int64_t first, int64_t last, int) {
    centre(weights, axis, first, last, result.elements.data());
    for (int64_t index = first; index < last; ++index) {
      const std::span filter(result.elements.data() + index * depth, depth);
      float scale = weights.params_of(index).scale;
      int64_t sum = 0;
      int64_t magnitude = 0;
      int lowest = 0;
      int highest = 0;
      for (const int value : filter) {
        sum += value;
        magnitude += std::abs(value);
        lowest = std::min(lowest, value);
        highest = std::max(highest, value);
      }
      // Values from -127 to 128 fit int8 once they and their scale are negated.
      if (highest == 128 && lowest > -128) {
        for (int16_t& value : filter) value = static_cast<int16_t>(-value);
        scale = -scale;
        sum = -sum;
      } else if (highest > 127 || lowest < -128) {
        fit_bytes = false;
      }
      result.scales[index] = scale;
      result.sums[index] = static_cast<int32_t>(sum);
      if (255 * magnitude > INT32_MAX) may_overflow = true;
    }
  });
  if (may_overflow) return std::nullopt;
  result.fit_bytes = fit_bytes;
  return result;
}

LowPrecisionWeights as_halves(const MatrixView& weights, DataType type, const Kernels& kernels,
                              Team& team) {
  LowPrecisionWeights result{std::vector<int16_t>(weights.depth * weights.columns)};
  if (type == DataType::Float16) result.scales.resize(weights.columns);
  for_each_filter(weights, kernels, team, [&](int64_t index, std::span<float> filter) {
    int16_t* to = result.elements.data() + index * weights.depth;
    if (type == DataType::BFloat16) {
      kernels.low_precision.to_bfloat16(filter.data(), to, weights.depth);
    } else {
      float low = 0;
      float high = 0;
      kernels.low_precision.extend_range(filter.data(), weights.depth, low, high);
      int exponent = 0;
      if (std::isfinite(high - low)) std::frexp(std::max(-low, high), &exponent);
      exponent = std::clamp(exponent - 15, -100, 100);
      const float scale = result.scales[index] = std::ldexp(1.0F, exponent);
      for (float& weight : filter) weight *= 1 / scale;
      convert(filter.data(), DataType::Float32, to, type, weights.depth);
    }
  });
  return result;
}

void pack_low_precision(const LowPrecisionWeights& weights, const LowPrecisionLayout& layout,
                        std::byte* packed, Team& team) {
  const ConvShape& conv = layout.conv;
  const int64_t taps = conv.taps();
  const int64_t channels = conv.input_channels / conv.groups;
  const int64_t depth = taps * channels;
  const int64_t per_word = layout.per_word();
  // For each position in a packed column, the index of the filter's weight that goes there, or -1
  // for padding.
  std::vector<int64_t> sources(layout.words() * per_word, -1);
  for (int64_t segment = 0; segment < layout.segments; ++segment) {
    for (int64_t i = 0; i < layout.segment_length; ++i) {
      const int64_t position = segment * layout.segment_length + i;
      sources[segment * layout.segment_words() * per_word + i] =
          layout.is_depthwise ? i * layout.segments + segment
                              : position % channels * taps + position / channels;
    }
  }

  const GemmTile& tile = layout.gemm->tile;
  const int64_t panels = ceil_div(layout.columns, tile.nr);
  const auto pack_panel = [&]<class T>(int64_t task, T* /*element*/) {
    const int64_t first = task % panels * tile.nr;
    const int64_t count = std::min<int64_t>(tile.nr, layout.columns - first);
    const int64_t width = tile.padded(count);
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
      if (layout.gemm->element_bytes == 1) {
        pack_panel(task, static_cast<int8_t*>(nullptr));
      } else {
        pack_panel(task, static_cast<int16_t*>(nullptr));
      }
    }
  });
}

}  // namespace ferrule::cpu
