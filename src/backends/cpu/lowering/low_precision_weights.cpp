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

/// Visits pieces of filters [first, last). A piece is the depths [begin, end) of a filter, and a
/// function that gives the weight at a depth, minus its zero point.
template <class T, class Visit>
void for_each_piece(const ir::QuantizedTensor& weights, size_t axis, int64_t first, int64_t last,
                    const Visit& visit) {
  const int64_t filters = weights.values.shape()[axis];
  const int64_t depth = weights.values.size() / filters;
  const int64_t step = axis == 0 ? 1 : filters;
  // In a matrix with a filter in each column, a band of rows stays in the cache for all columns.
  constexpr int64_t kBand = 256;
  for (int64_t band = 0; band < depth; band += kBand) {
    for (int64_t filter = first; filter < last; ++filter) {
      const T* from = weights.values.data<T>() + filter * (axis == 0 ? depth : 1);
      const int32_t zero_point = weights.params_of(filter).zero_point;
      visit(filter, band, std::min(band + kBand, depth),
            [=](int64_t k) { return from[k * step] - zero_point; });
    }
  }
}

/// Of a filter's weights minus their zero point. The range includes zero.
struct FilterSummary {
  int64_t sum = 0;
  int64_t magnitude = 0;
  int lowest = 0;
  int highest = 0;
};

template <class T>
std::vector<FilterSummary> measure_filters(const ir::QuantizedTensor& weights, size_t axis,
                                           int64_t first, int64_t last) {
  std::vector<FilterSummary> summaries(last - first);
  for_each_piece<T>(weights, axis, first, last,
                    [&](int64_t filter, int64_t begin, int64_t end, const auto& weight) {
                      FilterSummary summary = summaries[filter - first];
                      for (int64_t k = begin; k < end; ++k) {
                        const int value = weight(k);
                        summary.sum += value;
                        summary.magnitude += std::abs(value);
                        summary.lowest = std::min(summary.lowest, value);
                        summary.highest = std::max(summary.highest, value);
                      }
                      summaries[filter - first] = summary;
                    });
  return summaries;
}

/// Copies filters [first, last) to `to`, and subtracts their zero points.
template <class T>
void centre_filters(const ir::QuantizedTensor& weights, size_t axis, int64_t first, int64_t last,
                    int16_t* to) {
  const int64_t depth = weights.values.size() / weights.values.shape()[axis];
  for_each_piece<T>(weights, axis, first, last,
                    [&](int64_t filter, int64_t begin, int64_t end, const auto& weight) {
                      int16_t* row = to + (filter - first) * depth;
                      for (int64_t k = begin; k < end; ++k)
                        row[k] = static_cast<int16_t>(weight(k));
                    });
}

}  // namespace

bool LowPrecisionWeights::fit_bytes() const {
  return std::ranges::all_of(offsets, [](int16_t offset) { return offset == 0; });
}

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
  LowPrecisionWeights result{.scales = std::vector<float>(filters),
                             .sums = std::vector<int32_t>(filters),
                             .offsets = std::vector<int16_t>(filters)};
  std::vector<uint8_t> is_negated(filters);
  const bool is_signed = weights.values.type() == DataType::Int8;
  const auto measure = is_signed ? measure_filters<int8_t> : measure_filters<uint8_t>;
  std::atomic<bool> may_overflow = false;
  team.for_ranges(filters, 64, [&](int64_t first, int64_t last, int) {
    const std::vector<FilterSummary> summaries = measure(weights, axis, first, last);
    for (int64_t index = first; index < last; ++index) {
      auto [sum, magnitude, lowest, highest] = summaries[index - first];
      float scale = weights.params_of(index).scale;
      // Values from -127 to 128 fit int8 once they and their scale are negated.
      if (highest == 128 && lowest > -128) {
        is_negated[index] = 1;
        scale = -scale;
        sum = -sum;
      } else if (highest > 127 || lowest < -128) {
        result.offsets[index] = static_cast<int16_t>(lowest + 128);
      }
      result.scales[index] = scale;
      result.sums[index] = static_cast<int32_t>(sum);
      if (255 * magnitude > INT32_MAX) may_overflow = true;
    }
  });
  if (may_overflow) return std::nullopt;
  const auto centre = is_signed ? centre_filters<int8_t> : centre_filters<uint8_t>;
  result.write_elements = [=, &weights](int64_t first, int64_t last, int16_t* to) {
    centre(weights, axis, first, last, to);
    for (int64_t index = first; index < last; ++index, to += depth) {
      if (is_negated[index] == 0) continue;
      for (int16_t& value : std::span(to, depth)) value = static_cast<int16_t>(-value);
    }
  };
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
  const bool has_offsets = layout.operands == Operands::S16S8 && !weights.fit_bytes();
  const auto pack_panel = [&]<class T>(int64_t task, int16_t* buffer, T* /*element*/) {
    const int64_t first = task % panels * tile.nr;
    const int64_t count = std::min<int64_t>(tile.nr, layout.columns - first);
    const int64_t width = tile.padded(count);
    auto* to = reinterpret_cast<T*>(packed + task / panels * layout.matrix_bytes() +
                                    first * layout.words() * layout.word_bytes());
    std::fill_n(to, width * std::ssize(sources), 0);
    const int64_t filter = task / panels * layout.columns + first;
    if (weights.write_elements) weights.write_elements(filter, filter + count, buffer);
    const int16_t* filters = weights.write_elements ? buffer : &weights.elements[filter * depth];
    for (int64_t place = 0; place < std::ssize(sources); ++place) {
      if (sources[place] < 0) continue;
      const int16_t* from = filters + sources[place];
      T* row = to + place / per_word * per_word * width + place % per_word;
      for (int64_t j = 0; j < count; ++j) row[j * per_word] = static_cast<T>(from[j * depth]);
    }
    if (!has_offsets) return;
    // Padding is shifted too, so that it is zero again once it is widened.
    for (int64_t word = 0; word < layout.words(); ++word, to += per_word * width) {
      for (int64_t j = 0; j < count; ++j) {
        for (int64_t i = j * per_word; i < (j + 1) * per_word; ++i) {
          to[i] = static_cast<T>(to[i] - weights.offsets[filter + j]);
        }
      }
    }
  };
  team.for_ranges(layout.matrices * panels, 1, [&](int64_t first, int64_t last, int) {
    std::vector<int16_t> buffer(
        weights.write_elements ? std::min<int64_t>(tile.nr, layout.columns) * depth : 0);
    for (int64_t task = first; task < last; ++task) {
      if (layout.gemm->element_bytes == 1) {
        pack_panel(task, buffer.data(), static_cast<int8_t*>(nullptr));
      } else {
        pack_panel(task, buffer.data(), static_cast<int16_t*>(nullptr));
      }
    }
  });
}

Tensor packed_offsets(const LowPrecisionWeights& weights, const LowPrecisionLayout& layout) {
  const int64_t width = layout.gemm->tile.padded(layout.columns);
  std::vector<int32_t> words(layout.matrices * width);
  for (int64_t filter = 0; filter < std::ssize(weights.offsets); ++filter) {
    words[filter / layout.columns * width + filter % layout.columns] =
        static_cast<int32_t>(static_cast<uint16_t>(weights.offsets[filter]) * 0x00010001U);
  }
  return Tensor::from({std::ssize(words)}, words);
}

}  // namespace ferrule::cpu
