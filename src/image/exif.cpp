#include "image/codecs.h"

namespace ferrule::image {

int exif_orientation(std::span<const uint8_t> exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntrySize = 12;
  const bool is_little_endian = !exif.empty() && exif[0] == 'I';
  // Zero past the end.
  const auto number = [&](uint64_t at, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size && at + size <= exif.size(); ++i) {
      value = value << 8 | exif[at + (is_little_endian ? size - 1 - i : i)];
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace ferrule::image
