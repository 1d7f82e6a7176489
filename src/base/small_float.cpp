#include "base/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/check.h"

namespace ferrule {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

/// A sign bit, an exponent and a mantissa. The bit patterns below leave out the sign.
struct Format {
  int bits;
  int mantissa_bits;
  int bias;
  uint32_t largest;
  uint32_t infinity;
  uint32_t nan;  ///< Equal to the sign bit where NaN takes the place of negative zero.

  uint32_t sign() const { return 1U << (bits - 1); }
};

Format format_of(DataType type) {
  switch (type) {
    case DataType::Float16:
      return {16, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case DataType::BFloat16:
      return {16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case DataType::Float8E4M3FN:
      return {8, 3, 7, 0x7E, kNone, 0x7F};
    case DataType::Float8E4M3FNUZ:
      return {8, 3, 8, 0x7F, kNone, 0x80};
    case DataType::Float8E5M2:
      return {8, 2, 15, 0x7B, 0x7C, 0x7E};
    case DataType::Float8E5M2FNUZ:
      return {8, 2, 16, 0x7F, kNone, 0x80};
    case DataType::Float6E2M3:
      return {6, 3, 1, 0x1F, kNone, kNone};
    case DataType::Float6E3M2:
      return {6, 2, 3, 0x1F, kNone, kNone};
    case DataType::Float4E2M1:
      return {4, 1, 1, 0x7, kNone, kNone};
    default:
      fail("{} is not a small floating-point type", type);
  }
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

double decode(uint32_t encoded, const Format& format) {
  const uint32_t magnitude = encoded & (format.sign() - 1);
  const double sign = (encoded & format.sign()) != 0 ? -1.0 : 1.0;
  if (magnitude == format.infinity) return sign * std::numeric_limits<double>::infinity();
  if (magnitude > format.largest || encoded == format.nan) {
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
  }
  const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const uint32_t significand = magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign * significand * power_of_two(exponent - format.bias - format.mantissa_bits);
}

uint32_t encode(double value, const Format& format, bool saturate) {
  const uint32_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return format.nan == kNone ? format.sign() : format.nan | sign;

  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, 1 - format.bias);
  // Adding and taking away 2^52 rounds to the nearest even integer. A carry out of the significand
  // lands in the exponent, as it should.
  const double significand =
      (magnitude * power_of_two(format.mantissa_bits - exponent) + 0x1p52) - 0x1p52;
  const uint32_t encoded =
      ((exponent + format.bias - 1) << format.mantissa_bits) + static_cast<uint32_t>(significand);
  if (encoded > format.largest) {
    if (saturate) return sign | format.largest;
    return sign | (format.infinity != kNone ? format.infinity : format.nan);
  }
  return encoded == 0 && format.nan == format.sign() ? 0 : sign | encoded;
}

// Float8E8M0 is only an exponent: no sign, no zero, and 255 for NaN.
uint8_t encode_exponent(double value, bool saturate) {
  constexpr uint8_t kNan = 255;
  if (std::isnan(value)) return kNan;
  const double magnitude = std::clamp(std::abs(value), 0x1p-200, 0x1p200);
  const int below = std::ilogb(magnitude);
  const int encoded =
      below + 127 + (magnitude >= 1.5 * power_of_two(below) ? 1 : 0);  // Ties go up.
  if (!saturate && (encoded < 0 || encoded >= kNan)) return kNan;
  return std::clamp(encoded, 0, kNan - 1);
}

}  // namespace

void decode_small_floats(const void* from, DataType type, double* to, int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  if (type == DataType::Float8E8M0) {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = bytes[i] == 255 ? std::nan("") : power_of_two(bytes[i] - 127);
    }
    return;
  }
  const Format format = format_of(type);
  for (int64_t i = 0; i < count; ++i) {
    to[i] = decode(format.bits == 16 ? static_cast<const uint16_t*>(from)[i] : bytes[i], format);
  }
}

void decode_16_bit_floats(const uint16_t* from, DataType type, float* to, int64_t count) {
  if (type == DataType::BFloat16) {
    for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    // Masks in place of branches let the compiler vectorise the loop.
    const int32_t magnitude = from[i] & 0x7FFF;
    const int32_t is_special = -static_cast<int32_t>(magnitude >= 0x7C00);
    const int32_t is_tiny = -static_cast<int32_t>(magnitude < 0x400);
    const int32_t normal = ((magnitude << 13) + ((127 - 15) << 23)) | (is_special & 0xFF << 23);
    const auto tiny = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    to[i] = std::bit_cast<float>((tiny & is_tiny) | (normal & ~is_tiny) | (from[i] & 0x8000) << 16);
  }
}

void encode_small_floats(const double* from, void* to, DataType type, int64_t count,
                         bool saturate) {
  auto* bytes = static_cast<uint8_t*>(to);
  if (type == DataType::Float8E8M0) {
    for (int64_t i = 0; i < count; ++i) bytes[i] = encode_exponent(from[i], saturate);
    return;
  }
  const Format format = format_of(type);
  for (int64_t i = 0; i < count; ++i) {
    if (format.bits == 16) {
      static_cast<uint16_t*>(to)[i] = encode(from[i], format, false);
    } else {
      bytes[i] = encode(from[i], format, saturate || format.bits < 8);
    }
  }
}

}  // namespace ferrule
