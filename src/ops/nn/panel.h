// Convolutions as products with panels: the operands of a few neighbouring positions, side by side.
// The inner loop is then contiguous whatever the rank, strides and padding are, and the memory
// needed does not grow with the image.
#pragma once

#include <array>
#include <cstdint>

#include "ops/nn/window.h"

namespace ferrule::ops {

/// The positions in a panel.
constexpr int64_t kPanelWidth = 16;

/// For the output positions from `first` on, in row-major order, sets
/// `offsets[tap * kPanelWidth + i]` to where each tap lies in the input plane, or to -1 if it lies
/// in the padding or the position is past the last.
void locate_taps(const Window& window, int64_t first, int64_t* offsets);

/// The sum of the panel's `depth` rows, each times its weight.
template <class T>
std::array<double, kPanelWidth> weigh_panel(const T* weights, const T* panel, int64_t depth);

}  // namespace ferrule::ops
