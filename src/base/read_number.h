#pragma once

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <string>
#include <type_traits>

namespace ferrule {

/// std::from_chars, which libc++ has only for integers before its release 20.
template <class T>
std::from_chars_result read_number(const char* first, const char* last, T& value) {
  if constexpr (requires { std::from_chars(first, last, value); }) {
    return std::from_chars(first, last, value);
  } else {
    std::string text(first, last);
    // strtod would also take these, as space, sign and hexadecimal.
    text.resize(std::min(text.size(), text.find_first_of("xX")));
    if (text.empty() || text[0] <= ' ' || text[0] == '+')
      return {first, std::errc::invalid_argument};
    char* end = nullptr;
    errno = 0;
    const T read = std::is_same_v<T, float> ? std::strtof(text.c_str(), &end)
                                            : std::strtod(text.c_str(), &end);
    if (end == text.c_str()) return {first, std::errc::invalid_argument};
    const char* stop = first + (end - text.c_str());
    if (errno == ERANGE && (read == 0 || read > 1 || read < -1)) {
      return {stop, std::errc::result_out_of_range};
    }
    value = read;
    return {stop, std::errc()};
  }
}

}  // namespace ferrule
