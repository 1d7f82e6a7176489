// How far apart two values are.
#pragma once

#include <optional>
#include <string>

#include "ferrule/value.h"

namespace ferrule::tools {

struct Difference {
  /// The largest difference of two elements.
  double absolute = 0;
  /// `absolute` divided by the largest finite expected magnitude. Infinite if there is a `reason`.
  double relative = 0;
  /// Describes a difference that has no magnitude: in shapes, strings, or the positions of NaNs.
  std::string reason;
  /// Whether the elements are exact, so that no rounding error is allowed.
  bool is_exact = false;
  /// The relative rounding error that a whole model typically accumulates in this element type.
  double usual = 0;

  /// Whether `relative` exceeds the tolerance. That defaults to 0 for exact elements, and otherwise
  /// to the larger of `usual` and `at_least`.
  bool exceeds(std::optional<double> tolerance, double at_least = 0) const;
  /// The text to put after the word "differs", such as ": it is 2x3, not 6" or " by 0.02 (0.0013 of
  /// its largest value)".
  std::string text() const;
};

/// Numbers of different types are compared by value.
Difference difference(const Value& expected, const Value& actual);

}  // namespace ferrule::tools
