#pragma once

#include "ferrule/value.h"

namespace ferrule::quantization {

/// The L2 norm of the difference over that of `expected`. Elements that are not finite are left out
/// if they are alike in both; otherwise the error is infinite, as it is for another shape. For
/// integers, truth values and text, it is the share of the elements that differ; for a sequence or
/// a map, the worst of its parts.
double relative_error(const Value& expected, const Value& actual);

}  // namespace ferrule::quantization
