// Reading and writing UTF-8. ops/text/unicode.h says why this does not use utf8proc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule {

struct Utf8Character {
  int32_t code = -1;  ///< -1 for a byte that starts no valid character.
  size_t bytes = 1;
};

/// Whether the number is a Unicode scalar value: a code point that is not a surrogate.
bool is_code_point(int32_t code);

/// The first character of a text that is not empty.
Utf8Character decode_utf8(std::string_view text);

void append_utf8(int32_t code, std::string& text);

bool is_utf8(std::string_view text);

}  // namespace ferrule
