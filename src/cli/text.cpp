#include "cli/text.h"

#include <fmt/format.h>

#include <cstdio>

namespace ferrule::cli {

void print_line(std::string_view label, std::string_view text) {
  print_to_stdout("{:<13} {}\n", label, text);
}

void print_notice(std::string_view text) { print_to_stderr("notice: {}\n", text); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace ferrule::cli
