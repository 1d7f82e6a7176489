// UTF-8 text, by Unicode's tables rather than the locales that happen to be installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::ops {

enum class LetterCase : uint8_t { Lower, Upper };

/// `text` under Unicode's one-to-one case mappings, so "ß" stays. With `turkic`, dotted and dotless
/// i each keep their dot. Bytes that are not UTF-8 pass through.
std::string in_case(std::string_view text, LetterCase target, bool turkic = false);

/// The bytes of the white-space character that `text` starts with, or 0 if it starts with another.
size_t leading_space(std::string_view text);

}  // namespace ferrule::ops
