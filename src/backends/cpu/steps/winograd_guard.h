// Checks for when Winograd's algorithm is safe. F(4, 3) mixes the pixels of a tile and then cancels
// the unwanted ones, so an output's rounding error scales with the whole tile and not with its own
// window. Both tile sizes turn infinity into NaN, and round sums that would have been exact. These
// checks find the weights and the tiles for which that matters.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "graph/constant.h"

namespace ferrule::cpu {

/// How much each input channel of a 3x3 Conv contributes to an output, as gains of at most 1. A 3-D
/// kernel has gains for each of its frames in turn.
struct WinogradGains {
  /// For the filter that relies most on the channel. These bound the error that a tile can cause.
  std::vector<float> upper;
  /// The same, but lowered where some filter nearly ignores the channel. These bound the inputs
  /// beside which that error must be small.
  std::vector<float> lower;

  /// False if so many channels are ignored by some filter that ordinary tiles would be unsafe.
  bool suit_large_tiles() const;
};

/// For the float32 weights of one group. Empty if the layer needs direct convolution, which is so
/// where a filter counts or selects, a tap is masked, or a weight is huge or not finite.
std::optional<WinogradGains> winograd_gains(const ir::Constant& weights, int64_t groups,
                                            int64_t group, const Kernels& kernels);

/// The results of Kernels::pixel_energies with each kind of gain, summed over the frames.
struct PixelEnergies {
  const float* upper;
  const float* lower;
};

/// Whether the error of every output of a tile would be small relative to that output's window. The
/// outputs are the first `rows` x `columns` of the tile. A frame in the padding is null.
bool is_tile_safe(const WinogradTile& tile, int64_t rows, int64_t columns,
                  std::span<const float* const> frames, PixelEnergies energies);

}  // namespace ferrule::cpu
