// Throwing errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "ferrule/error.h"
#include "ferrule/tensor.h"

namespace ferrule {

using ErrorKind = Error::Kind;

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_formatted(kind, format, fmt::make_format_args(args...));
}

/// Throws an InvalidArgument error.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(ErrorKind::InvalidArgument, format, fmt::make_format_args(args...));
}

/// Throws an InvalidArgument error unless `condition` holds. The arguments are formatted only then.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    throw_formatted(ErrorKind::InvalidArgument, format, fmt::make_format_args(args...));
  }
}

/// Throws `error` again with "`context`: " before its message.
[[noreturn]] void rethrow_with_context(const Error& error, const std::string& context);

/// The same for the exception being handled. std::bad_alloc and std::length_error become a Limit
/// error, and any other foreign exception passes unchanged.
[[noreturn]] void rethrow_with_context(const std::string& context);

/// The base of a fmt::formatter for a type that has a to_string.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }

  template <class T, class Context>
  auto format(const T& value, Context& context) const {
    auto out = context.out();
    for (const char c : to_string(value)) *out++ = c;
    return out;
  }
};

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Shape> : ferrule::ToStringFormatter {};
template <>
struct fmt::formatter<ferrule::DataType> : ferrule::ToStringFormatter {};
