// Constants for dynamic per-row quantization, which derives a row's uint8 scale from its range. The
// operator ferrule::RoundRows and its SIMD kernel share them, so that they agree to the bit.
#pragma once

namespace ferrule {

/// The minimum and maximum are each multiplied by this before subtracting, to avoid overflow.
constexpr float kRowRangeToScale = 1.0F / 255;
/// The scale of a row of zeros. Multiplying it by a weight's scale still gives a normal number.
constexpr float kLeastRowScale = 1e-30F;

}  // namespace ferrule
