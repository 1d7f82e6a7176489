// An operator's attributes, and a record of which have been read.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "importers/paddlejs/json.h"

namespace ferrule::paddlejs {

class Settings {
 public:
  explicit Settings(const Json& attributes) : attributes_(&attributes) {}

  /// Null if there is no such attribute.
  const Json& operator[](std::string_view name);
  /// The first of two alternative attribute names that is set.
  const Json& either(std::string_view name, std::string_view other);

  int64_t integer(std::string_view name, int64_t fallback);
  float real(std::string_view name, float fallback);
  bool flag(std::string_view name, bool fallback = false);
  /// The position of a text among `choices`, of which the first is the fallback. Any other is
  /// refused.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// Marks attributes that do not affect the result as read.
  void ignore(std::initializer_list<std::string_view> names);

  /// Throws for an attribute that was never asked for, unless it is off or only a hint.
  void refuse_the_rest() const;

 private:
  const Json* attributes_;
  std::vector<const Json*> used_;
};

}  // namespace ferrule::paddlejs
