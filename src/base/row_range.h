// The constants by which a row's range becomes its uint8 scale. The operator ferrule::RoundRows and
// its vector kernel must agree on them to the bit.
#pragma once

namespace ferrule {

/// Each end of the range is multiplied by this before they are subtracted, so nothing overflows.
constexpr float kRowRangeToScale = 1.0F / 255;
/// The scale of a row of zeros. Its products with weights' scales are still normal numbers.
constexpr float kLeastRowScale = 1e-30F;

}  // namespace ferrule
