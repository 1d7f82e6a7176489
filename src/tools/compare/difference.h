// How far apart two values are.
#pragma once

#include <optional>
#include <string>

#include "ferrule/value.h"

namespace ferrule::tools {

struct Difference {
  /// The largest difference of two elements.
  double absolute = 0;
  /// That, over the largest finite magnitude that was expected. Infinite if there is a `reason`.
  double relative = 0;
  /// What differs, if that is not a number: shapes, texts, or the places of NaNs.
  std::string reason;
  /// Whether the elements are exact, so that no rounding error is allowed.
  bool is_exact = false;
  /// The rounding that is usual in a whole model for elements of this type.
  double usual = 0;

  /// With no tolerance, the usual rounding is allowed, or `at_least` that much.
  bool exceeds(std::optional<double> tolerance, double at_least = 0) const;
  /// What follows "differs", such as " by 0.02 (0.0013 of its largest value)" or ": it is 2x3, not
  /// 6".
  std::string text() const;
};

/// Numbers of different types are compared by value.
Difference difference(const Value& expected, const Value& actual);

}  // namespace ferrule::tools
