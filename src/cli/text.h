// The text that several commands print.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/os/console.h"
#include "ferrule/tensor.h"

namespace ferrule::cli {

template <class... Args>
void print_to_stdout(fmt::format_string<Args...> format, Args&&... args) {
  os::print(os::Stream::Output, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void print_to_stderr(fmt::format_string<Args...> format, Args&&... args) {
  os::print(os::Stream::Error, fmt::format(format, std::forward<Args>(args)...));
}

/// Prints a line of a report on standard output.
void print_line(std::string_view label, std::string_view text);
/// Prints a line on standard error.
void print_notice(std::string_view text);

/// Such as "1 thread" or "2 threads".
std::string counted(int64_t count, std::string_view noun);

}  // namespace ferrule::cli
