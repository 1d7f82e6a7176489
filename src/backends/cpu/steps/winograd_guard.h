// Checks for when Winograd's algorithm is safe. F(4, 3) mixes the pixels of a tile and then cancels
// the unwanted ones, so an output's rounding error scales with the whole tile and not with its own
// window. Both tile sizes turn infinity into NaN, and round sums that would have been exact. These
// checks find the weights and the tiles for which that matters.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "graph/constant.h"

namespace ferrule::cpu {

/// For the float32 weights of one group of a 3x3 Conv: how much each input channel can contribute
/// to an output, as a gain of at most 1. Empty if the layer needs direct convolution, which is so
/// where a filter counts or selects, a tap is masked, or a weight is huge or not finite.
std::vector<float> winograd_channel_gains(const ir::Constant& weights, int64_t groups,
                                          int64_t group, const Kernels& kernels);

/// Whether the error of every output of a tile would be small relative to that output's window.
/// `energies` come from Kernels::pixel_energies, with the gains above. The outputs are the first
/// `rows` x `columns` of the tile.
bool is_tile_safe(const WinogradTile& tile, int64_t rows, int64_t columns, const float* image,
                  const float* energies);

}  // namespace ferrule::cpu
