// Packs a convolution's weights for each algorithm.
#include <algorithm>
#include <atomic>

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/winograd_guard.h"
#include "base/memory.h"

namespace ferrule::cpu {
namespace {

/// Makes the panels of a plain kernel, whose KR must be 1, from ONNX's filters.
class FilterPanels {
 public:
  FilterPanels(const ConvShape& conv, const ir::Constant& weights, const Kernels& kernels)
      : kernels_(kernels),
        source_(weights.bytes().data()),
        taps_(conv.taps()),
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
    // A few channels at a time are packed in ONNX's order, and then sorted by tap.
    constexpr int64_t kChannels = 16;
    std::vector<float> by_channel(kChannels * taps_ * nr);
    for (int64_t channel = 0; channel < channels_; channel += kChannels) {
      const int64_t channels = std::min(kChannels, channels_ - channel);
      kernels_.gemm->pack(
          {first + channel * taps_ * sizeof(float), channels * taps_, count(filter), 1, depth()}, 0,
          count(filter), by_channel.data());
      for (int64_t c = 0; c < channels; ++c) {
        kernels_.copy(&by_channel[c * taps_ * nr], nr, panel + (channel + c) * nr, channels_ * nr,
                      taps_, nr);
      }
    }
  }

  /// Packs every panel of every group.
  void pack_all(int64_t groups, float* packed, Team& team) const {
    const int64_t nr = kernels_.gemm->tile.nr;
    const int64_t panels = ceil_div(filters_, nr);
    const int64_t group_size = packed_size(*kernels_.gemm, depth(), filters_);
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
  int64_t channels_;
  int64_t filters_;
};

bool pack_direct_weights(const ConvShape& conv, const FilterPanels& panels, const Kernels& kernels,
                         float* packed, Team& team) {
  if (!conv.is_paired) {
    panels.pack_all(conv.groups, packed, team);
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

bool pack_winograd_weights(const ConvShape& conv, ConvAlgorithm algorithm,
                           const FilterPanels& panels, const Kernels& kernels, float* packed,
                           Team& team) {
  const int64_t channels = conv.input_channels;
  const int64_t filters = conv.output_channels;
  const int64_t planes = planes_of(algorithm);
  const int64_t plane_size = packed_size(kernels, conv.is_paired, channels, filters);
  float* direct = packed + planes * plane_size;
  panels.pack_all(1, direct, team);

  const int64_t nr = kernels.gemm->tile.nr;
  const int64_t plain_size = packed_size(*kernels.gemm, channels, filters);
  const std::shared_ptr<void> unpaired =
      conv.is_paired ? allocate(planes * plain_size * sizeof(float)) : nullptr;
  float* plain = conv.is_paired ? static_cast<float*>(unpaired.get()) : packed;
  team.for_each(ceil_div(filters, nr), [&](int64_t panel, int) {
    const int64_t filter = panel * nr;
    const int64_t floats = channels * panels.width(filter);
    kernels.winograd_weights(tile_size_of(algorithm), direct + filter * panels.depth(), floats,
                             plain + filter * channels, plain_size, floats);
  });
  if (!conv.is_paired) return true;

  std::atomic<bool> is_safe{true};
  team.for_each(planes, [&](int64_t plane, int) {
    const auto panel = [&](int64_t filter, float*) {
      return plain + plane * plain_size + filter * channels;
    };
    Team alone;
    if (!PairedWeights(channels, filters).pack(kernels, panel, packed + plane * plane_size, alone)) {
      is_safe = false;
    }
  });
  return is_safe;
}

}  // namespace

bool pack_conv_weights(const ConvShape& conv, ConvAlgorithm algorithm, const ir::Constant& weights,
                       const Kernels& kernels, float* packed, Team& team) {
  const FilterPanels panels(conv, weights, kernels);
  switch (algorithm) {
    case ConvAlgorithm::Depthwise:
      kernels.transpose(weights.bytes().data(), conv.taps(), packed, conv.groups, conv.groups,
                        conv.taps());
      return true;
    case ConvAlgorithm::Direct:
      return pack_direct_weights(conv, panels, kernels, packed, team);
    default:
      std::ranges::copy(winograd_channel_gains(weights, kernels),
                        packed + conv.packed_size(algorithm, kernels) - conv.input_channels);
      return pack_winograd_weights(conv, algorithm, panels, kernels, packed, team);
  }
}

}  // namespace ferrule::cpu
