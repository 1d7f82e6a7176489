// Values as JavaScript describes them. Numbers are not copied: the JSON holds their address.
#pragma once

#include <nlohmann/json.hpp>

#include "ferrule/value.h"

namespace ferrule::web {

using Json = nlohmann::json;

inline void* address_from(const Json& number) {
  return reinterpret_cast<void*>(number.get<uintptr_t>());  // NOLINT(performance-no-int-to-ptr)
}

inline Json address_to_json(const void* address) { return reinterpret_cast<uintptr_t>(address); }

Shape shape_from(const Json& sizes);

Value value_from(const Json& json);
/// Valid while `value` lives.
Json value_to_json(const Value& value);

}  // namespace ferrule::web
