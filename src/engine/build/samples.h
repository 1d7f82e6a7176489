// Random inputs.
#pragma once

#include "engine/signature.h"

namespace ferrule::engine {

/// A shape for each input that has no default: as `given`, which must fit, else as in
/// `usual`, else a plausible guess. Free sizes of one name come out equal where they can.
Shapes choose_shapes(const Signature& signature, const Shapes& given, const Shapes& usual);

/// The shapes of those that are tensors.
Shapes shapes_of(const Values& values);

/// Seeded content that most models accept: floats in [0, 1), masks of ones, and small integers.
Value random_value(const ValueInfo& input, const Shape& shape);

}  // namespace ferrule::engine
