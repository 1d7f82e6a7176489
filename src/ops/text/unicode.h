// Case mapping and white space for UTF-8 text, independent of the installed locales. utf8proc is
// not used because its tables would add about a tenth to the browser module's download, and because
// it maps "ß" to a capital, which would change StringNormalizer's results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::ops {

enum class LetterCase : uint8_t { Lower, Upper };

/// Applies Unicode's simple (one-to-one) case mappings, so "ß" stays. With `turkic`, dotted i maps
/// to dotted and dotless to dotless. Bytes that are not UTF-8 pass through.
std::string in_case(std::string_view text, LetterCase target, bool turkic = false);

/// The length in bytes of the white-space character that `text` starts with; 0 if there is none.
size_t leading_space(std::string_view text);

}  // namespace ferrule::ops
