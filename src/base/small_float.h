// The floating-point types narrower than float32.
#pragma once

#include <cstdint>

#include "ferrule/tensor.h"

namespace ferrule {

void decode_small_floats(const void* from, DataType type, double* to, int64_t count);

/// A faster way from Float16 or BFloat16 to float, which whole models of weights take.
void widen_16_bit_floats(const uint16_t* from, DataType type, float* to, int64_t count);

/// Rounds to nearest even. With `saturate`, an 8-bit type takes its largest finite value for what
/// is beyond it, instead of infinity or NaN; a narrower type always does, and a 16-bit type never.
void encode_small_floats(const double* from, void* to, DataType type, int64_t count, bool saturate);

}  // namespace ferrule
