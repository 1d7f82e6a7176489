#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace ferrule::image {

/// Reads an unsigned integer of `size` bytes, up to eight. Returns 0 if it is out of bounds.
inline uint64_t number_at(std::string_view bytes, uint64_t at, size_t size, std::endian order) {
  if (at > bytes.size() || size > bytes.size() - at) return 0;
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) {
    const size_t place = order == std::endian::big ? i : size - 1 - i;
    value = value << 8 | static_cast<uint8_t>(bytes[static_cast<size_t>(at) + place]);
  }
  return value;
}

/// The byte order of a TIFF file or an EXIF block, which starts with "II" or "MM".
inline std::endian tiff_byte_order(std::string_view start) {
  return start.starts_with('I') ? std::endian::little : std::endian::big;
}

}  // namespace ferrule::image
