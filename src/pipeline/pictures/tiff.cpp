#include "pipeline/pictures/tiff.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include <bit>
#include <utility>
#include "base/check.h"
#include "formats/images/byte_order.h"
#include "formats/images/codecs.h"
#include "pipeline/sources/file_peek.h"
#include "pipeline/video/video.h"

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

/// One entry of an image file directory (IFD).
struct TiffEntry {
  uint64_t at;
  uint64_t tag;
  uint64_t type;
  uint64_t count;
  /// The values themselves if they fit in four bytes, and otherwise their offset in the file.
  uint64_t value_field;

  bool holds_bytes() const { return type == 1 || type == 7; }
  bool holds_integers() const { return type == 3 || type == 4; }
};

/// Reads a TIFF file's structure, in the file's byte order. Numbers past the end read as 0.
class TiffReader {
 public:
  explicit TiffReader(FilePeek file)
      : file_(std::move(file)), order_(image::tiff_byte_order(file_.text(0, 1))) {}

  uint64_t number(uint64_t at, size_t size) {
    return image::number_at(file_.text(at, size), 0, size, order_);
  }
  uint64_t first_directory() { return number(kFirstDirectoryField, 4); }
  uint64_t end_of_entries(uint64_t directory) {
    return directory + 2 + number(directory, 2) * kTiffEntrySize;
  }

  /// The directories of thumbnails and masks are included.
  std::vector<uint32_t> directories() {
    std::vector<uint32_t> found;
    std::set<uint64_t> seen;
    for (uint64_t at = first_directory(); at != 0 && seen.insert(at).second;
         at = number(end_of_entries(at), 4)) {
      found.push_back(at);
    }
    return found;
  }

  TiffEntry entry_at(uint64_t at) {
    const std::string bytes = file_.text(at, kTiffEntrySize);
    const auto field = [&](size_t offset, size_t size) {
      return image::number_at(bytes, offset, size, order_);
    };
    return {at, field(0, 2), field(2, 2), field(4, 4), field(8, 4)};
  }

  std::vector<TiffEntry> entries(uint64_t directory) {
    std::vector<TiffEntry> found;
    const uint64_t end = std::min(end_of_entries(directory), file_.size());
    for (uint64_t at = directory + 2; at < end; at += kTiffEntrySize) found.push_back(entry_at(at));
    return found;
  }

  /// For an entry of 16-bit or 32-bit integers.
  uint64_t first_value(const TiffEntry& entry) {
    const size_t size = entry.type == 4 ? 4 : 2;
    return number(entry.count * size > 4 ? entry.value_field : entry.at + 8, size);
  }

 private:
  FilePeek file_;
  std::endian order_;
};

void set_tiff_number(std::string& file, size_t at, size_t size, uint64_t value) {
  const bool is_little = image::tiff_byte_order(file) == std::endian::little;
  for (size_t i = 0; i < size; ++i) {
    file[at + (is_little ? i : size - 1 - i)] = static_cast<char>(value >> 8 * i);
  }
}

/// Names the feature if this tag asks for one that FFmpeg decodes wrongly or not at all.
std::string_view unsupported_by(uint64_t tag, uint64_t value) {
  if (tag == kCompressionTag && (value == 6 || value == 7)) return "JPEG compression";
  if (tag == kPhotometricTag && value > 5) return "YCbCr or Lab colours";
  if (tag == kSampleFormatTag && value != 1) return "signed or floating-point samples";
  return tag == kTileWidthTag ? "tiles" : "";
}

/// An EXIF block has the same header as a TIFF file, but no tags that describe pixels.
bool starts_with_tiff_page(std::string_view bytes) {
  TiffReader tiff(FilePeek::of_bytes(bytes));
  return std::ranges::count_if(tiff.entries(tiff.first_directory()), [](const TiffEntry& entry) {
           return entry.holds_integers() &&
                  (entry.tag == kWidthTag || entry.tag == kStripOffsetsTag ||
                   entry.tag == kTileWidthTag);
         }) >= 2;
}

}  // namespace

bool has_joined_tiff(std::string_view file) {
  using namespace std::string_view_literals;
  // Pillow leaves a header before each page, and an editor may keep a whole TIFF among the bytes of
  // a tag, so the search starts after those.
  uint64_t start = 1;
  TiffReader tiff(FilePeek::of_bytes(file));
  for (const uint64_t directory : tiff.directories()) {
    start = std::max(start, directory);
    for (const TiffEntry& entry : tiff.entries(directory)) {
      if (entry.holds_bytes() && entry.count > 4)
        start = std::max(start, entry.value_field + entry.count);
    }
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
  TiffReader tiff{FilePeek(path)};
  std::vector<uint32_t> pages = tiff.directories();
  std::erase_if(pages, [&](uint64_t directory) {
    // Entries are sorted by tag, and this tag is the lowest. Its one value is always 32 bits long.
    const TiffEntry first = tiff.entry_at(directory + 2);
    return first.tag == kSubfileTypeTag && (first.value_field & kThumbnailOrMask) != 0;
  });
  if (pages.empty()) pages.push_back(tiff.first_directory());
  return pages;
}

Picture decode_tiff_page(std::string& padded_file, uint32_t directory) {
  TiffReader tiff(FilePeek::of_bytes(padded_file));
  require(directory >= 8 && tiff.end_of_entries(directory) + kDecoderPadding <= padded_file.size(),
          "it is damaged: a page lies outside the file");
  set_tiff_number(padded_file, kFirstDirectoryField, 4, directory);
  const int orientation = image::orientation_by_metadata(padded_file, {});
  Alpha alpha = Alpha::Straight;
  uint64_t kept = 0;
  for (const TiffEntry& entry : tiff.entries(directory)) {
    const uint64_t tag = entry.tag;
    const uint64_t value = tiff.first_value(entry);
    if (const std::string_view what = unsupported_by(tag, value); !what.empty()) {
      fail(ErrorKind::Unsupported, "a TIFF with {} cannot be read. Convert it to PNG", what);
    }
    // A fourth band may be something else, such as infrared.
    if (tag == kExtraSamplesTag && value < 2)
      alpha = value == 0 ? Alpha::None : Alpha::Premultiplied;
    if (std::ranges::find(kPixelTags, tag) == std::end(kPixelTags)) continue;
    std::memmove(&padded_file[uint64_t{directory} + 2 + kept++ * kTiffEntrySize],
                 &padded_file[entry.at], kTiffEntrySize);
  }
  set_tiff_number(padded_file, directory, 2, kept);
  Picture picture = decode_picture(padded_file, "tiff", alpha);
  picture.orientation = orientation;
  return picture;
}

}  // namespace ferrule::stream
