#include "stream/tiff.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/check.h"
#include "image/byte_order.h"
#include "image/codecs.h"
#include "stream/file_peek.h"
#include "stream/video.h"

namespace ferrule::stream {
namespace {

constexpr uint64_t kFirstDirectoryField = 4;
constexpr uint64_t kTiffEntrySize = 12;

constexpr uint64_t kSubfileTypeTag = 254;
constexpr uint64_t kCompressionTag = 259;
constexpr uint64_t kPhotometricTag = 262;
constexpr uint64_t kTileWidthTag = 322;
constexpr uint64_t kExtraSamplesTag = 338;
constexpr uint64_t kSampleFormatTag = 339;
/// Size, depth, compression, colour model, bit order, strips, planes, fax options, predictor and
/// palette. When FFmpeg is told to fail on damage it also fails on any tag that it does not know,
/// so it is shown only these.
constexpr uint64_t kPixelTags[] = {256, 257, 258, 259, 262, 266, 273, 277,
                                   278, 279, 284, 292, 293, 317, 320};

/// Numbers in a file's own byte order.
struct TiffBytes {
  std::string& file;

  size_t place(size_t at, size_t size, size_t byte) const {
    return at + (file[0] == 'I' ? byte : size - 1 - byte);
  }
  /// Zero past the end.
  uint64_t get(size_t at, size_t size) const {
    return image::number_at(file, at, size, image::tiff_byte_order(file));
  }
  void set(size_t at, size_t size, uint64_t value) const {
    for (size_t i = 0; i < size; ++i) file[place(at, size, i)] = static_cast<char>(value >> 8 * i);
  }
  /// Of an entry of 16-bit or 32-bit numbers.
  uint64_t first_value(size_t entry) const {
    const size_t size = get(entry + 2, 2) == 4 ? 4 : 2;
    return get(get(entry + 4, 4) * size > 4 ? get(entry + 8, 4) : entry + 8, size);
  }
};

/// What FFmpeg would decode wrongly, or not at all; empty if this tag says no such thing.
std::string_view unsupported_by(uint64_t tag, uint64_t value) {
  if (tag == kCompressionTag && (value == 6 || value == 7)) return "JPEG compression";
  if (tag == kPhotometricTag && value > 5) return "YCbCr or Lab colours";
  if (tag == kSampleFormatTag && value != 1) return "signed or floating-point samples";
  return tag == kTileWidthTag ? "tiles" : "";
}

}  // namespace

std::vector<uint32_t> tiff_directories(const std::string& path) {
  constexpr uint64_t kThumbnailOrMask = 1 | 4;
  FilePeek file(path);
  const std::endian order = image::tiff_byte_order(file.text(0, 1));
  const auto number = [&](uint64_t at, size_t count) {
    return image::number_at(file.text(at, count), 0, count, order);
  };
  const uint32_t first = number(kFirstDirectoryField, 4);
  std::vector<uint32_t> pages;
  std::set<uint64_t> seen;
  for (uint64_t at = first; at != 0 && seen.insert(at).second;
       at = number(at + 2 + number(at, 2) * kTiffEntrySize, 4)) {
    // Tags are sorted, and this one is the lowest.
    if (number(at + 2, 2) != kSubfileTypeTag || (number(at + 10, 4) & kThumbnailOrMask) == 0) {
      pages.push_back(at);
    }
  }
  if (pages.empty()) pages.push_back(first);
  return pages;
}

Picture decode_tiff_page(std::string& padded_file, uint32_t directory) {
  const TiffBytes bytes{padded_file};
  const uint64_t entries = uint64_t{directory} + 2;
  const uint64_t end = entries + bytes.get(directory, 2) * kTiffEntrySize;
  require(directory >= 8 && end + kDecoderPadding <= padded_file.size(),
          "it is damaged: a page lies outside the file");
  bytes.set(kFirstDirectoryField, 4, directory);
  const int orientation = image::orientation_by_metadata(padded_file, {});
  Alpha alpha = Alpha::Straight;
  uint64_t kept = 0;
  for (uint64_t entry = entries; entry < end; entry += kTiffEntrySize) {
    const uint64_t tag = bytes.get(entry, 2);
    const uint64_t value = bytes.first_value(entry);
    if (const std::string_view what = unsupported_by(tag, value); !what.empty()) {
      fail(ErrorKind::Unsupported, "a TIFF with {} cannot be read. Convert it to PNG", what);
    }
    // A fourth band may be something else, such as infrared.
    if (tag == kExtraSamplesTag && value < 2)
      alpha = value == 0 ? Alpha::None : Alpha::Premultiplied;
    if (std::ranges::find(kPixelTags, tag) == std::end(kPixelTags)) continue;
    std::memmove(&padded_file[entries + kept++ * kTiffEntrySize], &padded_file[entry],
                 kTiffEntrySize);
  }
  bytes.set(directory, 2, kept);
  Picture picture = decode_picture(padded_file, "tiff", alpha);
  picture.orientation = orientation;
  return picture;
}

}  // namespace ferrule::stream
