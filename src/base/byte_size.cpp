#include "base/byte_size.h"

#include <fmt/core.h>

#include <cmath>

#include "base/names.h"
#include "base/read_number.h"

namespace ferrule {

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view kPrefixes = "KMGTPE";
  double amount = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; amount >= 1024; ++prefix) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, kPrefixes[prefix]);
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  double amount = -1;
  const char* rest = read_number(text.data(), text.data() + text.size(), amount).ptr;
  std::string unit = lower_case(text.substr(rest - text.data()));
  if (unit.starts_with(' ')) unit.erase(0, 1);
  const size_t prefix = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  if (prefix != std::string::npos) {
    amount = std::ldexp(amount, 10 * static_cast<int>(prefix + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  const bool is_size = (unit.empty() || unit == "b") && amount >= 0 && amount < 0x1p63;
  return is_size ? std::optional(static_cast<uint64_t>(amount)) : std::nullopt;
}

}  // namespace ferrule
