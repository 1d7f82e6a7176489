#include "cli/arguments.h"

#include <charconv>
#include <optional>

#include "base/byte_size.h"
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
  if (const std::optional<uint64_t> bytes = parse_bytes(text)) return *bytes;
  throw UsageError(fmt::format("{}: \"{}\" is not a size, such as 65536, 512M or 2G", flag, text));
}

}  // namespace ferrule::cli
