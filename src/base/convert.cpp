#include "base/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/check.h"
#include "base/data_type.h"
#include "base/small_float.h"
#include "base/tensors.h"

namespace ferrule {
namespace {

// Every conversion goes through a pivot type, the largest of the source's family (double, int64_t
// or uint64_t), a block at a time. That keeps the number of loops linear in the number of types.
constexpr int64_t kBlock = 256;

/// Calls `visit` with a null pointer to the C++ type that stores `type`; false if there is none.
template <class Visit>
bool visit_native(DataType type, const Visit& visit) {
  const auto with = [&](auto* pointer) {
    visit(pointer);
    return true;
  };
  switch (type) {
    case DataType::Float32:
      return with(static_cast<float*>(nullptr));
    case DataType::Float64:
      return with(static_cast<double*>(nullptr));
    case DataType::Int8:
      return with(static_cast<int8_t*>(nullptr));
    case DataType::Int16:
      return with(static_cast<int16_t*>(nullptr));
    case DataType::Int32:
      return with(static_cast<int32_t*>(nullptr));
    case DataType::Int64:
      return with(static_cast<int64_t*>(nullptr));
    case DataType::UInt8:
      return with(static_cast<uint8_t*>(nullptr));
    case DataType::UInt16:
      return with(static_cast<uint16_t*>(nullptr));
    case DataType::UInt32:
      return with(static_cast<uint32_t*>(nullptr));
    case DataType::UInt64:
      return with(static_cast<uint64_t*>(nullptr));
    default:
      return false;
  }
}

/// Like static_cast, but also defined for floats beyond the range of the integer type.
template <class To, class From>
To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return truncated<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Exact up to 2^53. Beyond that, the bits that a double would round away become one sticky bit
/// (round to odd), so that rounding again to a smaller type gives the same result as rounding
/// `value` once.
template <class Pivot>
double to_double_for_rounding(Pivot value) {
  if constexpr (std::is_integral_v<Pivot>) {
    constexpr Pivot kLowBits = 0xFFF;
    if (std::abs(static_cast<double>(value)) >= 0x1p53 && (value & kLowBits) != 0) {
      value = (value & ~kLowBits) | 0x800;
    }
  }
  return static_cast<double>(value);
}

template <class Pivot>
void to_pivot(const void* from, DataType type, Pivot* to, int64_t count) {
  const bool native = visit_native(type, [&]<class T>(T*) {
    if constexpr (std::is_floating_point_v<T> == std::is_floating_point_v<Pivot>) {
      std::copy_n(static_cast<const T*>(from), count, to);
    }
  });
  if (native) return;
  const auto* bytes = static_cast<const uint8_t*>(from);
  if constexpr (std::is_floating_point_v<Pivot>) {
    decode_small_floats(from, type, to, count);
  } else if (type == DataType::Bool) {
    for (int64_t i = 0; i < count; ++i) to[i] = bytes[i] != 0;
  } else {
    const int range = 1 << bit_width(type);
    const int sign = is_unsigned(type) ? 0 : range / 2;
    for (int64_t i = 0; i < count; ++i) to[i] = ((bytes[i] & (range - 1)) ^ sign) - sign;
  }
}

template <class Pivot>
void from_pivot(const Pivot* from, void* to, DataType type, int64_t count, bool saturate) {
  const bool native = visit_native(type, [&]<class T>(T*) {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = cast<T>(from[i]);
  });
  if (native) return;
  auto* bytes = static_cast<uint8_t*>(to);
  if (type == DataType::Bool) {
    for (int64_t i = 0; i < count; ++i) bytes[i] = from[i] != 0;
  } else if (is_integer(type)) {
    const int range = 1 << bit_width(type);
    // ONNX leaves a float beyond the range undefined; ml_dtypes, and so ONNX's tests, make it 0.
    const int lowest = is_unsigned(type) ? 0 : -range / 2;
    for (int64_t i = 0; i < count; ++i) {
      const auto whole = cast<int64_t>(from[i]);
      const bool is_lost =
          std::is_floating_point_v<Pivot> && (whole < lowest || whole >= lowest + range);
      bytes[i] = is_lost ? 0 : whole & (range - 1);
    }
  } else {
    std::array<double, kBlock> reals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::transform(from, from + count, reals.begin(), to_double_for_rounding<Pivot>);
    encode_small_floats(reals.data(), to, type, count, saturate);
  }
}

template <class Pivot>
void convert_through(const void* from, DataType from_type, void* to, DataType to_type,
                     int64_t count, bool saturate) {
  std::array<Pivot, kBlock> pivot;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t block = std::min(kBlock, count - done);
    to_pivot(static_cast<const std::byte*>(from) + done * element_size(from_type), from_type,
             pivot.data(), block);
    from_pivot(pivot.data(), static_cast<std::byte*>(to) + done * element_size(to_type), to_type,
               block, saturate);
  }
}

bool is_convertible(DataType type) {
  return is_floating(type) || is_integer(type) || type == DataType::Bool;
}

}  // namespace

void convert(const void* from, DataType from_type, void* to, DataType to_type, int64_t count,
             bool saturate) {
  if (!is_convertible(from_type) || !is_convertible(to_type)) {
    fail(ErrorKind::Unsupported, "cannot convert {} to {}", from_type, to_type);
  }
  if (count == 0) return;
  if (from_type == to_type) {
    std::memmove(to, from, count * element_size(from_type));
  } else if (to_type == DataType::Float32 && is_floating(from_type) && bit_width(from_type) == 16) {
    decode_16_bit_floats(static_cast<const uint16_t*>(from), from_type, static_cast<float*>(to),
                         count);
  } else if (to_type == DataType::Float32 && from_type == DataType::UInt8) {  // Pictures.
    std::copy_n(static_cast<const uint8_t*>(from), count, static_cast<float*>(to));
  } else if (to_type == DataType::Float32 && from_type == DataType::Bool) {  // Masks.
    const auto* bytes = static_cast<const uint8_t*>(from);
    std::transform(bytes, bytes + count, static_cast<float*>(to),
                   [](uint8_t byte) { return static_cast<float>(std::min<uint8_t>(byte, 1)); });
  } else if (is_floating(from_type)) {
    convert_through<double>(from, from_type, to, to_type, count, saturate);
  } else if (from_type == DataType::UInt64) {
    convert_through<uint64_t>(from, from_type, to, to_type, count, saturate);
  } else {
    convert_through<int64_t>(from, from_type, to, to_type, count, saturate);
  }
}

Tensor converted(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  Tensor result = uninitialized(type, tensor.shape());
  convert(tensor.raw_data(), tensor.type(), result.raw_data(), type, tensor.size());
  return result;
}

template <class T>
T element_as(const Tensor& tensor, int64_t index) {
  require(index >= 0 && index < tensor.size(), "a tensor of shape {} has no element {}",
          tensor.shape(), index);
  T result{};
  convert(static_cast<const std::byte*>(tensor.raw_data()) + index * element_size(tensor.type()),
          tensor.type(), &result, data_type_of<T>(), 1);
  return result;
}

template float element_as<float>(const Tensor&, int64_t);
template double element_as<double>(const Tensor&, int64_t);
template int64_t element_as<int64_t>(const Tensor&, int64_t);
template bool element_as<bool>(const Tensor&, int64_t);

}  // namespace ferrule
