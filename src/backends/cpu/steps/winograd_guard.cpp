#include "backends/cpu/steps/winograd_guard.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ferrule::cpu {
namespace {

/// Whether the weights are small multiples of one power of two. Direct convolution of whole numbers
/// by such a filter is exact, and models that count the pixels of a mask rely on that.
bool is_fixed_point(std::span<const float> filter, float energy) {
  constexpr int kBits = 12;
  const double unit = std::ldexp(1.0, std::ilogb(std::sqrt(energy / filter.size())) - kBits);
  return std::ranges::all_of(filter, [&](float weight) { return std::fmod(weight, unit) == 0; });
}

bool is_tile_zero(const WinogradTile& tile, const float* image) {
  if (image == nullptr) return true;
  const int64_t side = tile.size + 2;
  const int64_t left = std::max<int64_t>(tile.left, 0);
  const int64_t right = std::min(tile.left + side, tile.width);
  const int64_t bottom = std::min(tile.top + side, tile.height);
  for (int64_t row = std::max<int64_t>(tile.top, 0); row < bottom; ++row) {
    for (int64_t column = left; column < right; ++column) {
      const float* first =
          image + (row * tile.row_pixels + column * tile.column_pixels) * tile.pixel_step;
      if (!std::all_of(first, first + tile.channels, [](float x) { return x == 0; })) return false;
    }
  }
  return true;
}

/// Each row's energy in the window of each column of a tile's outputs.
struct WindowRows {
  static constexpr int64_t kMostSide = 6;

  WindowRows(const WinogradTile& tile, const float* energies) {
    const int64_t first = std::max<int64_t>(-tile.left, 0);
    const int64_t last = std::min<int64_t>(tile.size + 2, tile.width - tile.left);
    const int64_t bottom = std::min<int64_t>(tile.size + 2, tile.height - tile.top);
    for (int64_t row = std::max<int64_t>(-tile.top, 0); row < bottom; ++row) {
      float line[kMostSide] = {};
      const int64_t start = (tile.top + row) * tile.row_pixels + tile.left * tile.column_pixels;
      for (int64_t column = first; column < last; ++column)
        line[column] = energies[start + column * tile.column_pixels];
      for (int64_t i = 0; i < kMostSide - 2; ++i)
        across[row][i] = line[i] + line[i + 1] + line[i + 2];
      total += across[row][0] + across[row][3];
    }
  }

  float least_window(int64_t rows, int64_t columns) const {
    float least = total;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) {
        least = std::min(least, across[row][i] + across[row + 1][i] + across[row + 2][i]);
      }
    }
    return least;
  }

  float across[kMostSide][kMostSide - 2] = {};
  float total = 0;
};

}  // namespace

bool WinogradGains::suit_large_tiles() const {
  const auto energy = [](const std::vector<float>& gains) {
    return std::inner_product(gains.begin(), gains.end(), gains.begin(), 0.0);
  };
  // At this ratio, a uniform tile is a fifth of the way to the limit in is_tile_safe().
  return 12 * energy(lower) >= energy(upper);
}

std::optional<WinogradGains> winograd_gains(const ir::Constant& weights, int64_t groups,
                                            int64_t group, const Kernels& kernels) {
  constexpr int64_t kTaps = 9;
  // Energies are sums of squares. With these limits, no transform of a safe tile overflows.
  constexpr float kLargestFilter = 1e24F;
  constexpr float kLeastGain = 1e-18F;
  // Training leaves some filters near zero, and rounding gives those so few bits that they look
  // like fixed-point filters. Below this share of the largest energy, that does not count.
  constexpr float kDeadFilter = 1e-8F;
  constexpr float kMaskedTap = 1e-4F;
  // In a trained layer, a channel's shares of the filters' energies differ by about this much.
  constexpr float kUsualRange = 1024;

  const int64_t frame_channels = weights.shape()[1];
  const int64_t frames = weights.shape().size() == 5 ? weights.shape()[2] : 1;
  const int64_t channels = frames * frame_channels;
  const int64_t filters = weights.shape()[0] / groups;
  std::vector<float> filter(kTaps * channels);
  std::vector<float> squares(filter.size());
  std::vector<float> of_channels(channels);
  // The largest and the least share that each channel has in any filter's energy, and the largest
  // that each tap has.
  WinogradGains shares{std::vector<float>(channels), std::vector<float>(channels, INFINITY)};
  std::vector<float> tap_shares(kTaps * frames);
  float largest = 0;
  float largest_special = 0;
  for (int64_t index = 0; index < filters; ++index) {
    const std::byte* source =
        weights.bytes().data() + (group * filters + index) * filter.size() * sizeof(float);
    for (int64_t frame = 0; frame < frames; ++frame) {
      kernels.transpose(source + frame * kTaps * sizeof(float), frames * kTaps,
                        &filter[frame * frame_channels], channels, frame_channels, kTaps);
    }
    const BinaryOperand operand{filter.data(), 0, false};
    kernels.binary(BinaryOp::Mul, operand, operand, squares.data(), 1, std::ssize(filter));
    kernels.window_sum({squares.data(), kTaps, channels, 1, 0, channels, 1, of_channels.data()});
    const float energy = kernels.sum(of_channels.data(), channels);
    if (!(energy < kLargestFilter)) return {};
    if (!std::isnormal(energy)) continue;

    const float share = 1 / energy;
    bool masks_a_tap = false;
    for (int64_t tap = 0; tap < kTaps * frames; ++tap) {
      const float of_tap = kernels.sum(&squares[tap * frame_channels], frame_channels);
      tap_shares[tap] = std::max(tap_shares[tap], share * of_tap);
      masks_a_tap |= of_tap == 0;
    }
    int64_t unread = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      shares.upper[channel] = std::max(shares.upper[channel], share * of_channels[channel]);
      shares.lower[channel] = std::min(shares.lower[channel], share * of_channels[channel]);
      unread += of_channels[channel] == 0 ? 1 : 0;
    }
    largest = std::max(largest, energy);
    // A tile is checked on all its channels together, which says little about a filter that reads
    // only a few.
    if (2 * unread >= channels || masks_a_tap || is_fixed_point(filter, energy)) {
      largest_special = std::max(largest_special, energy);
    }
  }
  if (largest_special > kDeadFilter * largest || std::ranges::min(tap_shares) < kMaskedTap) {
    return {};
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float lower = std::min(shares.upper[channel], shares.lower[channel] * kUsualRange);
    shares.upper[channel] = std::max(std::sqrt(shares.upper[channel]), kLeastGain);
    shares.lower[channel] = std::max(std::sqrt(lower), kLeastGain);
  }
  return shares;
}

bool is_tile_safe(const WinogradTile& tile, int64_t rows, int64_t columns,
                  std::span<const float* const> frames, PixelEnergies energies) {
  // A tile of uniform magnitude has four times the energy of a window. At this ratio, the error is
  // eight times that of a uniform tile.
  constexpr float kLargestRatio = 256;
  constexpr float kLargestEnergy = 1e30F;
  // Below this, an energy is too near kLeastPixelEnergy to tell a window of zeros.
  constexpr float kLeastEnergy = 1e6F * kLeastPixelEnergy;

  const WindowRows upper(tile, energies.upper);
  if (!(upper.total < kLargestEnergy)) return false;
  // In F(2, 3), each output is made of its own window alone.
  if (tile.size == 2) return true;
  if (upper.total < kLeastEnergy) {
    return std::ranges::all_of(frames, [&](const float* x) { return is_tile_zero(tile, x); });
  }
  const float least = energies.lower == energies.upper
                          ? upper.least_window(rows, columns)
                          : WindowRows(tile, energies.lower).least_window(rows, columns);
  return upper.total <= kLargestRatio * least;
}

}  // namespace ferrule::cpu
