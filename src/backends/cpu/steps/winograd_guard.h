// When Winograd's algorithm is safe. F(4, 3) mixes the pixels of a tile and cancels the unwanted
// ones again, so an output's rounding error is in proportion to the tile, and not to its own
// window. Either size turns infinity into NaN, and rounds sums that would have been exact. These
// checks find the weights and the tiles for which that matters.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "graph/constant.h"

namespace ferrule::cpu {

/// For the float32 weights of a 3x3 Conv: how much each input channel can contribute to an output,
/// as a gain of at most 1. Empty if the layer needs direct convolution, which is so where a filter
/// counts or selects, a tap is masked, or a weight is huge or not finite.
std::vector<float> winograd_channel_gains(const ir::Constant& weights, const Kernels& kernels);

/// Whether every output of a tile would be accurate beside its own window. `energies` are those of
/// the image's pixels, from Kernels::pixel_energies with those gains. The outputs are the first
/// `rows` x `columns` of the tile.
bool is_tile_safe(const WinogradTile& tile, int64_t rows, int64_t columns, const float* image,
                  const float* energies);

}  // namespace ferrule::cpu
