#include "pipeline/tiff.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/check.h"
#include "formats/images/byte_order.h"
#include "formats/images/codecs.h"
#include "pipeline/file_peek.h"
#include "pipeline/video.h"

namespace ferrule::stream {
namespace {

constexpr uint64_t kFirstDirectoryField = 4;
constexpr uint64_t kTiffEntrySize = 12;

constexpr uint64_t kSubfileTypeTag = 254;
constexpr uint64_t kWidthTag = 256;
constexpr uint64_t kCompressionTag = 259;
constexpr uint64_t kPhotometricTag = 262;
constexpr uint64_t kStripOffsetsTag = 273;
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

/// Calls `visit` with a function that reads the fields of each of a directory's entries.
template <class Visit>
void for_each_tiff_entry(std::string_view file, uint64_t directory, Visit visit) {
  const auto number = [&](uint64_t at, size_t size) {
    return image::number_at(file, at, size, image::tiff_byte_order(file));
  };
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kTiffEntrySize;
    visit([&](uint64_t at, size_t size) { return number(entry + at, size); });
  }
}

/// A block of EXIF starts in the same way, but has no pixels.
bool starts_with_tiff_page(std::string_view bytes) {
  int found = 0;
  const uint64_t directory =
      image::number_at(bytes, kFirstDirectoryField, 4, image::tiff_byte_order(bytes));
  for_each_tiff_entry(bytes, directory, [&](const auto& field) {
    const uint64_t tag = field(0, 2);
    const bool is_integer = field(2, 2) == 3 || field(2, 2) == 4;
    if (is_integer && (tag == kWidthTag || tag == kStripOffsetsTag || tag == kTileWidthTag))
      ++found;
  });
  return found >= 2;
}

uint64_t tiff_number(FilePeek& file, uint64_t at, size_t count) {
  return image::number_at(file.text(at, count), 0, count, image::tiff_byte_order(file.text(0, 1)));
}

/// Those of thumbnails and masks too.
std::vector<uint32_t> all_tiff_directories(FilePeek& file) {
  std::vector<uint32_t> directories;
  std::set<uint64_t> seen;
  for (uint64_t at = tiff_number(file, kFirstDirectoryField, 4); at != 0 && seen.insert(at).second;
       at = tiff_number(file, at + 2 + tiff_number(file, at, 2) * kTiffEntrySize, 4)) {
    directories.push_back(at);
  }
  return directories;
}

}  // namespace

bool has_joined_tiff(std::string_view file) {
  using namespace std::string_view_literals;
  // Pillow leaves a header before each page, and an editor may keep a whole TIFF among the bytes of
  // a tag, so the search starts after those.
  uint64_t start = 1;
  FilePeek peek = FilePeek::of_bytes(file);
  for (const uint64_t directory : all_tiff_directories(peek)) {
    start = std::max(start, directory);
    for_each_tiff_entry(file, directory, [&](const auto& field) {
      const bool is_bytes = field(2, 2) == 1 || field(2, 2) == 7;
      if (is_bytes && field(4, 4) > 4) start = std::max(start, field(8, 4) + field(4, 4));
    });
  }
  // Pixels may repeat the signature any number of times.
  constexpr int kMostCandidates = 256;
  return std::ranges::any_of(std::array{"II*\0"sv, "MM\0*"sv}, [&](std::string_view signature) {
    size_t at = file.find(signature, start);
    for (int i = 0; i < kMostCandidates && at != std::string_view::npos; ++i) {
      if (starts_with_tiff_page(file.substr(at))) return true;
      at = file.find(signature, at + 1);
    }
    return false;
  });
}

std::vector<uint32_t> tiff_directories(const std::string& path) {
  constexpr uint64_t kThumbnailOrMask = 1 | 4;
  FilePeek file(path);
  std::vector<uint32_t> pages = all_tiff_directories(file);
  std::erase_if(pages, [&](uint64_t at) {
    // Tags are sorted, and this one is the lowest.
    return tiff_number(file, at + 2, 2) == kSubfileTypeTag &&
           (tiff_number(file, at + 10, 4) & kThumbnailOrMask) != 0;
  });
  if (pages.empty()) pages.push_back(tiff_number(file, kFirstDirectoryField, 4));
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
