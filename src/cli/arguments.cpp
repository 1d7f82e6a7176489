#include "cli/arguments.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "base/check.h"

namespace ferrule::cli {
namespace {

std::optional<Shape> parse_sizes(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (const char *at = text.data(), *end = at + text.size();; ++at) {
    int64_t size = -1;
    at = std::from_chars(at, end, size).ptr;
    if (size < 0) return std::nullopt;
    shape.push_back(size);
    if (at == end) return shape;
    if (*at != 'x') return std::nullopt;
  }
}

}  // namespace

void parse_shapes(std::string_view text, std::string_view flag, Shapes& shapes) {
  // An entry ends at the first comma that follows sizes.
  size_t end = 0;
  while (true) {
    end = text.find(',', end);
    const std::string_view entry = text.substr(0, end);
    const size_t colon = entry.rfind(':');
    std::string_view name = entry.substr(0, colon);
    const bool is_quoted = name.size() > 2 && name.front() == '\'' && name.back() == '\'';
    const std::optional<Shape> shape = colon == std::string_view::npos || colon == 0
                                           ? std::nullopt
                                           : parse_sizes(entry.substr(colon + 1));
    if (!shape && end != std::string_view::npos) {
      ++end;
      continue;
    }
    if (!shape) {
      throw UsageError(
          fmt::format(R"({}: "{}" is not a name and a shape, such as image:1x3x224x224,mask:1x128)",
                      flag, text));
    }
    if (is_quoted) name = name.substr(1, name.size() - 2);
    if (!shapes.emplace(name, *shape).second) {
      throw UsageError(fmt::format("{} gives input \"{}\" two shapes", flag, name));
    }
    if (end == std::string_view::npos) return;
    text.remove_prefix(end + 1);
    end = 0;
  }
}

size_t parse_byte_size(std::string_view text, std::string_view flag) {
  double amount = -1;
  const char* rest = std::from_chars(text.data(), text.data() + text.size(), amount).ptr;
  std::string unit = lower_case(text.substr(rest - text.data()));
  const size_t prefix = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  if (prefix != std::string::npos) {
    amount = std::ldexp(amount, 10 * static_cast<int>(prefix + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  if ((unit.empty() || unit == "b") && amount >= 0 && amount < 0x1p63) {
    return static_cast<size_t>(amount);
  }
  throw UsageError(fmt::format("{}: \"{}\" is not a size, such as 65536, 512M or 2G", flag, text));
}

}  // namespace ferrule::cli
