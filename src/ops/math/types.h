// The element types that arithmetic operators take, and integer arithmetic that cannot overflow.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ops/call.h"

namespace ferrule::ops {

/// A set of families of element types.
enum Families : uint8_t {
  kFloats = 1U << 0,
  kIntegers = 1U << 1,
  kBools = 1U << 2,
  kStrings = 1U << 3,
  kNumbers = kFloats | kIntegers,
  kNumbersAndBools = kNumbers | kBools,
  kComparables = kNumbersAndBools | kStrings,
};

/// Returns `type` if it is in `families` or not known yet, and throws otherwise.
DataType require_family(DataType type, Families families);

/// Calls `kernel.operator()<T>()` as dispatch_number does, but with bool and std::string for those
/// types, and is compiled only for `kFamilies`.
template <Families kFamilies, class Kernel>
void dispatch_family(DataType type, const Kernel& kernel) {
  require_family(type, kFamilies);
  if constexpr ((kFamilies & kFloats) != 0) {
    if (type == DataType::Float64) return kernel.template operator()<double>();
    if (is_floating(type)) return kernel.template operator()<float>();
  }
  if constexpr ((kFamilies & kIntegers) != 0) {
    if (type == DataType::UInt64) return kernel.template operator()<uint64_t>();
    if (is_integer(type)) return kernel.template operator()<int64_t>();
  }
  if constexpr ((kFamilies & kBools) != 0) {
    if (type == DataType::Bool) return kernel.template operator()<bool>();
  }
  if constexpr ((kFamilies & kStrings) != 0) kernel.template operator()<std::string>();
}

/// The smallest value of an integer type or Bool.
int64_t lowest_of(DataType type);
/// The largest value of an integer type or Bool.
uint64_t highest_of(DataType type);

/// The type to compute in so that a T wraps instead of overflowing. T is at least as wide as int.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

/// The accumulator type for long sums and products of T.
template <class T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, Wrapping<T>>;

template <class T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T wrapping_multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
T wrapping_negate(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class T>
bool is_negative(T x) {
  return x < T{0};
}

/// The larger of the two, or NaN if either is.
template <class T>
T nan_max(T a, T b) {
  return a < b || is_nan(b) ? b : a;
}

/// The smaller of the two, or NaN if either is.
template <class T>
T nan_min(T a, T b) {
  return b < a || is_nan(b) ? b : a;
}

}  // namespace ferrule::ops
