// What is known about each element type.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ferrule/tensor.h"

namespace ferrule {

/// The largest finite float16.
constexpr float kLargestHalf = 65504;

/// The type with this ONNX number. Throws for 0 and for numbers that this release does not know.
DataType data_type_from_number(int64_t number);

/// The inverse of to_string(DataType).
std::optional<DataType> data_type_from_name(std::string_view name);

/// The bits that one element takes in an ONNX file; 0 for strings.
int bit_width(DataType type);

/// Real floating-point types of every width.
bool is_floating(DataType type);
/// Signed and unsigned integers of every width; not Bool.
bool is_integer(DataType type);
bool is_unsigned(DataType type);

}  // namespace ferrule
