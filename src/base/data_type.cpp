#include "base/data_type.h"

#include <array>

#include "base/check.h"

namespace ferrule {
namespace {

enum class Family : uint8_t { Other, Floating, Signed, Unsigned };

struct Description {
  std::string_view name;
  int bits;
  Family family;
};

// Indexed by DataType.
constexpr std::array<Description, 29> kTypes{{
    {"undefined", 0, Family::Other},
    {"float32", 32, Family::Floating},
    {"uint8", 8, Family::Unsigned},
    {"int8", 8, Family::Signed},
    {"uint16", 16, Family::Unsigned},
    {"int16", 16, Family::Signed},
    {"int32", 32, Family::Signed},
    {"int64", 64, Family::Signed},
    {"string", 0, Family::Other},
    {"bool", 8, Family::Other},
    {"float16", 16, Family::Floating},
    {"float64", 64, Family::Floating},
    {"uint32", 32, Family::Unsigned},
    {"uint64", 64, Family::Unsigned},
    {"complex64", 64, Family::Other},
    {"complex128", 128, Family::Other},
    {"bfloat16", 16, Family::Floating},
    {"float8_e4m3fn", 8, Family::Floating},
    {"float8_e4m3fnuz", 8, Family::Floating},
    {"float8_e5m2", 8, Family::Floating},
    {"float8_e5m2fnuz", 8, Family::Floating},
    {"uint4", 4, Family::Unsigned},
    {"int4", 4, Family::Signed},
    {"float4_e2m1fn", 4, Family::Floating},
    {"float8_e8m0fnu", 8, Family::Floating},
    {"uint2", 2, Family::Unsigned},
    {"int2", 2, Family::Signed},
    {"float6_e2m3fn", 6, Family::Floating},
    {"float6_e3m2fn", 6, Family::Floating},
}};

const Description& describe(DataType type) {
  const auto index = static_cast<size_t>(type);
  return kTypes[index < kTypes.size() ? index : 0];
}

}  // namespace

std::string to_string(DataType type) { return std::string(describe(type).name); }

size_t element_size(DataType type) {
  return type == DataType::String ? sizeof(std::string) : (describe(type).bits + 7) / 8;
}

DataType data_type_from_number(int64_t number) {
  if (number <= 0 || number >= std::ssize(kTypes)) {
    fail(ErrorKind::Unsupported, "{} is not an element type that Ferrule knows", number);
  }
  return static_cast<DataType>(number);
}

std::optional<DataType> data_type_from_name(std::string_view name) {
  for (size_t i = 1; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DataType>(i);
  }
  return std::nullopt;
}

int bit_width(DataType type) { return describe(type).bits; }
bool is_floating(DataType type) { return describe(type).family == Family::Floating; }
bool is_unsigned(DataType type) { return describe(type).family == Family::Unsigned; }
bool is_integer(DataType type) {
  return describe(type).family == Family::Signed || is_unsigned(type);
}

}  // namespace ferrule
