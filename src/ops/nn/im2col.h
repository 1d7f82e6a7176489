// Tiled im2col for the reference convolutions. A tile holds the input values that a few
// neighbouring output positions read, side by side. The inner loop is then contiguous for any rank,
// strides and padding, and the memory needed does not grow with the image.
#pragma once

#include <array>
#include <cstdint>

#include "ops/nn/window.h"

namespace ferrule::ops {

/// The number of output positions in a tile.
constexpr int64_t kTileWidth = 16;

/// For the output positions from `first` on, in row-major order, sets
/// `offsets[tap * kTileWidth + i]` to where each tap lies in the input plane, or to -1 if it lies
/// in the padding or the position is past the last.
void locate_taps(const Window& window, int64_t first, int64_t* offsets);

/// Multiplies a row of `depth` weights by a tile of `depth` rows.
template <class T>
std::array<double, kTileWidth> multiply_tile(const T* weights, const T* tile, int64_t depth);

}  // namespace ferrule::ops
