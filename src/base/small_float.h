// The floating-point types narrower than float32.
#pragma once

#include <cstdint>

#include "ferrule/tensor.h"

namespace ferrule {

void decode_small_floats(const void* from, DataType type, double* to, int64_t count);

/// Rounds to nearest even. With `saturate`, an 8-bit type takes its largest finite value for what
/// is beyond it, instead of infinity or NaN; a 4-bit type always does, and a 16-bit type never.
void encode_small_floats(const double* from, void* to, DataType type, int64_t count, bool saturate);

}  // namespace ferrule
