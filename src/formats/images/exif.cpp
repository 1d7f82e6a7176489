#include <optional>

#include "formats/images/byte_order.h"
#include "formats/images/codecs.h"

namespace ferrule::image {
namespace {

std::optional<uint64_t> exif_orientation(std::string_view exif) {
  if (exif.starts_with("Exif") && exif.size() >= 6) exif.remove_prefix(6);
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntrySize = 12;
  const auto number = [&](uint64_t at, size_t size) {
    return number_at(exif, at, size, tiff_byte_order(exif));
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) != kOrientationTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return std::nullopt;
}

/// XMP gives the orientation as an XML attribute or element.
uint64_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view name :
       {"tiff:Orientation=\"", "tiff:Orientation='", "tiff:Orientation>"}) {
    const size_t at = xmp.find(name);
    if (at != std::string_view::npos && at + name.size() < xmp.size())
      return xmp[at + name.size()] - '0';
  }
  return 1;
}

}  // namespace

int orientation_by_metadata(std::string_view exif, std::string_view xmp) {
  const uint64_t value = exif_orientation(exif).value_or(xmp_orientation(xmp));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace ferrule::image
