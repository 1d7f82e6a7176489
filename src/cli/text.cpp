#include "cli/text.h"

#include <fmt/format.h>

#include <cstdio>

#include "engine/text.h"

namespace ferrule::cli {

void print_line(std::string_view label, std::string_view text) {
  fmt::print("{}", engine::report_line(label, text));
}

void print_notice(std::string_view text) { fmt::print(stderr, "notice: {}\n", text); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string opset_text(const std::string& domain, int version) {
  return fmt::format("{}{}{}", domain, domain.empty() ? "" : " ", version);
}

}  // namespace ferrule::cli
