// Which system this is built for, where that changes a message or the meaning of a path's text.
#pragma once

#include <string_view>

namespace ferrule::os {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

/// The characters that separate the parts of a path.
inline constexpr std::string_view kSeparators = kIsWindows ? "/\\" : "/";

/// Whether the path starts with a drive such as "C:", on a system that has drives.
constexpr bool starts_with_drive(std::string_view path) {
  return kIsWindows && path.size() >= 2 && path[1] == ':' && (path[0] | 0x20) >= 'a' &&
         (path[0] | 0x20) <= 'z';
}

}  // namespace ferrule::os
