#include "ops/math/types.h"

namespace ferrule::ops {

DataType require_family(DataType type, Families families) {
  if (type == DataType::Undefined || ((families & kFloats) != 0 && is_floating(type)) ||
      ((families & kIntegers) != 0 && is_integer(type)) ||
      ((families & kBools) != 0 && type == DataType::Bool) ||
      ((families & kStrings) != 0 && type == DataType::String)) {
    return type;
  }
  std::string names;
  int family = kFloats;
  for (const char* name : {"floating-point", "integer", "bool", "string"}) {
    if ((families & family) != 0) names += (names.empty() ? "" : " or ") + std::string(name);
    family <<= 1;
  }
  fail("it takes {} elements, not {}; add a Cast", names, type);
}

int64_t lowest_of(DataType type) {
  return is_unsigned(type) || type == DataType::Bool ? 0 : INT64_MIN >> (64 - bit_width(type));
}

uint64_t highest_of(DataType type) {
  if (type == DataType::Bool) return 1;
  return UINT64_MAX >> (64 - bit_width(type) + (is_unsigned(type) ? 0 : 1));
}

}  // namespace ferrule::ops
