// Amounts of memory as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ferrule {

/// Such as "512 B" or "12.3 MiB".
std::string format_bytes(uint64_t bytes);

/// Reads such as "4096", "512M" or "1.5GiB"; the prefixes are powers of 1024.
std::optional<uint64_t> parse_bytes(std::string_view text);

}  // namespace ferrule
