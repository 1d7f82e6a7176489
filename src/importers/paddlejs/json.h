// A JSON document whose long lists of numbers take four bytes each.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::paddlejs {

struct Json {
  enum class Kind : uint8_t { Null, Number, Text, List, Object };

  Kind kind = Kind::Null;
  /// Files use true and 1 alike, so a Boolean is a number here.
  double number = 0;
  std::string text;
  /// Its name, if it is a member of an object.
  std::string key;
  /// A list's items or an object's members, in file order.
  std::vector<Json> items;
  /// Holds the numbers of a list named "data", or of one that is the whole document, in place of
  /// `items`. Null for anything else.
  std::shared_ptr<std::vector<float>> floats;

  /// A member of an object; a null value if there is none.
  const Json& operator[](std::string_view name) const;
  /// A call with a pointer takes less code than one with a view.
  const Json& operator[](const char* name) const;

  bool is_null() const { return kind == Kind::Null; }
  /// Whether it is null, false, zero or empty.
  bool is_off() const;

  // These throw, naming the key, if it is of another kind.

  /// Some files quote their numbers.
  double real() const;
  /// Clamped to 32 bits, so that multiplying two of these cannot overflow.
  int64_t integer() const;
  /// Null is an empty list, and a number a list of one.
  std::vector<int64_t> integers() const;
  std::vector<float> reals() const;
  const std::string& string() const;
};

/// Throws, naming the line, unless the text is JSON. It may start with a byte order mark.
Json parse_json(std::string_view text);

}  // namespace ferrule::paddlejs
