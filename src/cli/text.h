// The text that several commands print.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ferrule/tensor.h"

namespace ferrule::cli {

/// Prints a line of a report on standard output.
void print_line(std::string_view label, std::string_view text);
/// Prints a line on standard error.
void print_notice(std::string_view text);

/// Such as "1 thread" or "2 threads".
std::string counted(int64_t count, std::string_view noun);

}  // namespace ferrule::cli
