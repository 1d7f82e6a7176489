// The floating-point types with fewer bits than float32.
#pragma once

#include <cstdint>

#include "ferrule/tensor.h"

namespace ferrule {

void decode_small_floats(const void* from, DataType type, double* to, int64_t count);

/// A fast path from Float16 or BFloat16 to float, used for the weights of whole models.
void decode_16_bit_floats(const uint16_t* from, DataType type, float* to, int64_t count);

/// Rounds to nearest even. With `saturate`, an 8-bit type turns overflow into its largest finite
/// value, instead of infinity or NaN. Smaller types always saturate, and 16-bit types never do.
void encode_small_floats(const double* from, void* to, DataType type, int64_t count, bool saturate);

}  // namespace ferrule
