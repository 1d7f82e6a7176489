// Pieces that the decompositions of quantized operators share.
#pragma once

#include <vector>

#include "ops/composite.h"

namespace ferrule::ops::quant {

/// Throws if the input is omitted.
Variable* required(const Variables& inputs, size_t index);

/// The float32 value of the input at `first`, whose scale and optional zero point follow it.
Variable* dequantized(Builder& add, const Variables& inputs, size_t first);

/// `value` quantized by the scale at `first` and the optional zero point after it, to the type of
/// that zero point or else to `type`.
Variable* quantized(Builder& add, Variable* value, const Variables& inputs, size_t first,
                    DataType type);

/// Moves the channels of an image from the last axis to axis 1. Its rank must be known.
Variable* channels_first(Builder& add, Variable* image);
/// The reverse.
Variable* channels_last(Builder& add, Variable* image);

}  // namespace ferrule::ops::quant
