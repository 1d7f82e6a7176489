#include "cli/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/names.h"
#include "engine/text.h"
#include "pipeline/sources/addresses.h"

namespace ferrule::cli {
namespace {

/// A flag that takes a list or a shape quotes only the part of its value that it cannot use.
void hide_quoted_parts(std::string& message, const std::string& address, const std::string& shown) {
  const std::string whole = lower_case(address);
  for (size_t at = 0; (at = message.find('"', at)) != std::string::npos;) {
    ++at;
    const std::string part = lower_case(message.substr(at, message.find('"', at) - at));
    if (part.empty() || lower_case(shown).starts_with(part)) continue;
    if (whole.starts_with(part)) {
      message.replace(at, part.size(), shown);
    } else if (whole.find("," + part) != std::string::npos) {
      message.replace(at, part.size(), "...");
    }
  }
}

}  // namespace

void print_line(std::string_view label, std::string_view text) {
  fmt::print("{}", engine::report_line(label, text));
}

void print_notice(std::string_view text) { fmt::print(stderr, "notice: {}\n", text); }

std::string without_secrets(std::string message, const std::string& value) {
  // From the scheme on, as a message may leave out a flag or a name before it.
  const size_t scheme_end = value.find(":/");
  const size_t before =
      scheme_end == std::string::npos ? scheme_end : value.find_last_of("=, ", scheme_end);
  const std::string address = value.substr(before == std::string::npos ? 0 : before + 1);
  const std::string shown = stream::public_name(address);
  if (shown == address || stream::local_path(address) != address) return message;
  for (size_t at = 0; (at = message.find(address, at)) != std::string::npos;
       at += std::max<size_t>(shown.size(), 1)) {
    message.replace(at, address.size(), shown);
  }
  hide_quoted_parts(message, address, shown);
  return message;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string opset_text(const std::string& domain, int version) {
  return fmt::format("{}{}{}", domain, domain.empty() ? "" : " ", version);
}

}  // namespace ferrule::cli
