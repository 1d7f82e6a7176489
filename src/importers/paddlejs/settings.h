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
  const Json& operator[](const char* name);
  /// The first of two alternative attribute names that is set.
  const Json& either(const char* name, const char* other);

  int64_t integer(const char* name, int64_t fallback);
  float real(const char* name, float fallback);
  bool flag(const char* name, bool fallback = false);
  /// The position of a text among `choices`, of which the first is the fallback. Any other is
  /// refused.
  size_t choice(const char* name, std::initializer_list<const char*> choices);
  /// Marks attributes that do not affect the result as read.
  void ignore(std::initializer_list<const char*> names);

  /// Throws for an attribute that was never asked for, unless it is off or only a hint.
  void refuse_the_rest() const;

 private:
  const Json* attributes_;
  std::vector<const Json*> used_;
};

}  // namespace ferrule::paddlejs
