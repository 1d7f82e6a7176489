// Packs a convolution's weights for each algorithm.
#include <algorithm>
#include <array>
#include <atomic>

#include "backends/cpu/bfloat16_gemm.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/winograd_guard.h"
#include "base/memory.h"

namespace ferrule::cpu {
namespace {

/// Makes the panels of a plain kernel, whose KR must be 1, from ONNX's filters.
class FilterPanels {
 public:
  /// With `frames`, the kernel's first axis is sorted last of the three.
  FilterPanels(const ConvShape& conv, const std::byte* weights, const Kernels& kernels,
               int64_t frames = 1)
      : kernels_(kernels),
        source_(weights),
        taps_(conv.taps()),
        frames_(frames),
        channels_(conv.input_channels / conv.groups),
        filters_(conv.output_channels / conv.groups) {}

  int64_t depth() const { return taps_ * channels_; }
  int64_t filters() const { return filters_; }
  int64_t width(int64_t filter) const { return kernels_.gemm->tile.padded(count(filter)); }

  /// Packs the panel that starts at a group's `filter`, with its rows tap by tap.
  void pack(int64_t group, int64_t filter, float* panel) const {
    const int64_t nr = width(filter);
    const std::byte* first = source_ + (group * filters_ + filter) * depth() * sizeof(float);
    if (taps_ == 1) {
      return kernels_.gemm->pack({first, depth(), count(filter), 1, depth()}, 0, count(filter),
                                 panel);
    }
    // A few rows at a time are packed in ONNX's order, and then sorted by tap.
    std::array<float, 4096> rows;  // NOLINT(*-member-init)
    for (int64_t row = 0, most = std::ssize(rows) / nr; row < depth(); row += most) {
      const int64_t taken = std::min(most, depth() - row);
      kernels_.gemm->pack({first + row * sizeof(float), taken, count(filter), 1, depth()}, 0,
                          count(filter), rows.data());
      for (int64_t i = 0; i < taken;) {
        const int64_t in_frame = taps_ / frames_;
        const int64_t tap = (row + i) % in_frame;
        const int64_t place = tap * frames_ + (row + i) % taps_ / in_frame;
        const int64_t run = std::min(in_frame - tap, taken - i);
        kernels_.copy(&rows[i * nr], nr, panel + (place * channels_ + (row + i) / taps_) * nr,
                      frames_ * channels_ * nr, run, nr);
        i += run;
      }
    }
  }

  /// Packs every panel of every group, the groups `group_size` apart.
  void pack_all(int64_t groups, int64_t group_size, float* packed, Team& team) const {
    const int64_t nr = kernels_.gemm->tile.nr;
    const int64_t panels = ceil_div(filters_, nr);
    team.for_ranges(groups * panels, 1, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t filter = task % panels * nr;
        pack(task / panels, filter, packed + task / panels * group_size + filter * depth());
      }
    });
  }

 private:
  int64_t count(int64_t filter) const {
    return std::min<int64_t>(kernels_.gemm->tile.nr, filters_ - filter);
  }

  const Kernels& kernels_;
  const std::byte* source_;
  int64_t taps_;
  int64_t frames_;
  int64_t channels_;
  int64_t filters_;
};

bool pack_direct_weights(const ConvShape& conv, const FilterPanels& panels, const Kernels& kernels,
                         float* packed, Team& team) {
  if (!conv.is_paired) {
    panels.pack_all(conv.groups, packed_size(*kernels.gemm, panels.depth(), panels.filters()),
                    packed, team);
    return true;
  }
  const PairedWeights paired(panels.depth(), panels.filters());
  for (int64_t group = 0; group < conv.groups; ++group) {
    const auto panel = [&](int64_t filter, float* buffer) {
      panels.pack(group, filter, buffer);
      return buffer;
    };
    if (!paired.pack(kernels, panel, packed + group * paired.size(), team)) return false;
  }
  return true;
}

/// Sorts the direct weights of one group by vector of filters, channel and tap.
void pack_compact_weights(const WinogradLayout& layout, const FilterPanels& panels,
                          const Kernels& kernels, float* packed, Team& team) {
  constexpr int64_t kTaps = CompactWinograd::kTaps;
  const int64_t nr = kernels.gemm->tile.nr;
  const int64_t lanes = kernels.lanes;
  team.for_each(ceil_div(layout.filters, lanes), [&](int64_t vector, int) {
    const int64_t filter = vector * lanes;
    const int64_t width = panels.width(filter / nr * nr);
    const float* from = packed + layout.direct + filter / nr * nr * panels.depth() + filter % nr;
    for (int64_t channel = 0; channel < layout.channels; ++channel) {
      kernels.copy(from + channel * width, layout.channels * width,
                   packed + filter * panels.depth() + channel * kTaps * lanes, lanes, kTaps, lanes);
    }
  });
}

/// Transforms the direct weights of one group.
bool pack_winograd_planes(const ConvShape& conv, ConvAlgorithm algorithm,
                          const WinogradLayout& layout, const FilterPanels& panels,
                          const Kernels& kernels, float* packed, Team& team) {
  const int64_t channels = layout.channels;
  const int64_t filters = layout.filters;
  const int64_t planes = planes_of(algorithm);
  const float* direct = packed + layout.direct;
  const int64_t nr = kernels.gemm->tile.nr;
  const int64_t plain_size = packed_size(*kernels.gemm, channels, filters);
  const bool rounds = algorithm == ConvAlgorithm::Winograd2BFloat16;
  const std::shared_ptr<void> temporary =
      conv.is_paired || rounds ? allocate(planes * plain_size * sizeof(float)) : nullptr;
  float* plain = temporary ? static_cast<float*>(temporary.get()) : packed;
  team.for_each(ceil_div(filters, nr), [&](int64_t panel, int) {
    const int64_t filter = panel * nr;
    const int64_t floats = channels * panels.width(filter);
    kernels.winograd_weights(tile_size_of(algorithm), direct + filter * panels.depth(), floats,
                             plain + filter * channels, plain_size, floats);
    for (int64_t plane = 0; plane < planes && rounds; ++plane) {
      kernels.low_precision.pair_bfloat16_rows(
          plain + plane * plain_size + filter * channels, panels.width(filter), channels,
          panels.width(filter),
          packed + plane * layout.plane_size + filter * ceil_div(channels, 2));
    }
  });
  if (!conv.is_paired) return true;

  std::atomic<bool> is_safe{true};
  team.for_each(planes, [&](int64_t plane, int) {
    const auto panel = [&](int64_t filter, float*) {
      return plain + plane * plain_size + filter * channels;
    };
    Team alone;
    if (!PairedWeights(channels, filters)
             .pack(kernels, panel, packed + plane * layout.plane_size, alone)) {
      is_safe = false;
    }
  });
  return is_safe;
}

bool pack_winograd_weights(const ConvShape& conv, ConvAlgorithm algorithm,
                           const ir::Constant& weights, const Kernels& kernels, float* packed,
                           Team& team) {
  const WinogradLayout layout(conv, algorithm, kernels);
  const FilterPanels panels(conv, weights.bytes().data(), kernels, layout.frames);
  panels.pack_all(conv.groups, layout.size, packed + layout.direct, team);
  for (int64_t group = 0; group < conv.groups; ++group, packed += layout.size) {
    std::fill(packed + layout.upper_gains, packed + layout.size, 0.0F);
    const WinogradGains gains = winograd_gains(weights, conv.groups, group, kernels).value();
    std::ranges::copy(gains.upper, packed + layout.upper_gains);
    std::ranges::copy(gains.lower, packed + layout.lower_gains);
    if (algorithm == ConvAlgorithm::Winograd4Compact) {
      pack_compact_weights(layout, panels, kernels, packed, team);
    } else if (!pack_winograd_planes(conv, algorithm, layout, panels, kernels, packed, team)) {
      return false;
    }
  }
  return true;
}

/// From [filter][member][kernel row][kernel column] to DepthwiseRow's order.
void pack_depthwise_weights(const ConvShape& conv, const std::byte* weights, const Kernels& kernels,
                            float* packed) {
  const int64_t members = conv.input_channels / conv.groups;
  const int64_t columns = conv.window.kernel_shape.back();
  const int64_t filters = conv.output_channels;
  for (int64_t row = 0; row < conv.taps() / columns; ++row) {
    for (int64_t member = 0; member < members; ++member, packed += columns * filters) {
      kernels.transpose(weights + (member * conv.taps() + row * columns) * sizeof(float),
                        members * conv.taps(), packed, filters, filters, columns);
    }
  }
}

/// Packs, in each run, weights that are not constant. It has the attributes of the
/// ferrule.cpu::Conv that reads them.
class PackFilters final : public CpuOperator {
 public:
  explicit PackFilters(const ir::Node& node)
      : conv_(ConvShape::of_packed(node.attributes)),
        is_direct_(algorithm_of(node.attributes) == ConvAlgorithm::Direct),
        size_(node.attributes.integer("size")) {}

  void infer(ops::Inference& rule) const override {
    ir::Dims shape = ir::to_dims(conv_.window.kernel_shape);
    shape.insert(shape.begin(), {conv_.output_channels, conv_.input_channels / conv_.groups});
    require(rule.type(0) == DataType::Float32 && !differs(rule.shape(0), shape),
            "its weights must be float32 {}", shape);
    rule.set_fact(0, ir::Fact::tensor(DataType::Float32, ir::Dims{size_}));
  }

  StepPtr bind(const Binding& /*binding*/, const Kernels& kernels) const override {
    const ConvAlgorithm algorithm = is_direct_ ? ConvAlgorithm::Direct : ConvAlgorithm::Depthwise;
    require(size_ == conv_.packed_size(algorithm, kernels), "it is for another CPU");
    return make_step({"pack_filters"}, [this, &kernels](const Launch& launch) {
      const auto* weights = launch.input<std::byte>(0);
      if (!is_direct_) return pack_depthwise_weights(conv_, weights, kernels, launch.output());
      FilterPanels(conv_, weights, kernels)
          .pack_all(conv_.groups, size_ / conv_.groups, launch.output(), launch.team);
    });
  }

 private:
  ConvShape conv_;
  bool is_direct_;
  int64_t size_;
};

const ops::Registration kPackFiltersOperator{
    {"PackFilters", ops::make<PackFilters>, ops::kNoTraits, kCpuDomain}};

}  // namespace

bool pack_conv_weights(const ConvShape& conv, ConvAlgorithm algorithm, const ir::Constant& weights,
                       const Kernels& kernels, float* packed, Team& team) {
  const std::byte* source = weights.bytes().data();
  switch (algorithm) {
    case ConvAlgorithm::Depthwise:
    case ConvAlgorithm::NarrowGroups:
      pack_depthwise_weights(conv, source, kernels, packed);
      return true;
    case ConvAlgorithm::Direct:
      return pack_direct_weights(conv, FilterPanels(conv, source, kernels), kernels, packed, team);
    default:
      return pack_winograd_weights(conv, algorithm, weights, kernels, packed, team);
  }
}

}  // namespace ferrule::cpu
