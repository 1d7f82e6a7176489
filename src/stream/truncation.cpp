#include "stream/truncation.h"

#include <bit>

#include "stream/file_peek.h"

namespace ferrule::stream {
namespace {

/// Recorders and card readers fill a whole file up to a round size with zeros.
bool is_padding_at(FilePeek& file, uint64_t at) {
  constexpr size_t kLongestHeader = 256;
  return file.text(at, kLongestHeader).find_first_not_of('\0') == std::string::npos;
}

/// Matroska and WebM. A file that was written as a stream gives no size for its segment, nor
/// perhaps for its clusters, so the walk goes on inside those.
bool is_ebml_truncated(FilePeek& file) {
  constexpr uint64_t kSegment = 0x18538067;
  const auto width_at = [&](uint64_t at) {
    return std::countl_zero(static_cast<uint8_t>(file.big_endian(at, 1))) + 1;
  };
  uint64_t at = 0;
  while (at < file.size()) {
    const int id_width = width_at(at);
    if (id_width > 4) return false;
    const uint64_t id = file.big_endian(at, id_width);
    at += id_width;
    const int width = width_at(at);
    if (width > 8) return at >= file.size();
    const uint64_t unknown = (uint64_t{1} << 7 * width) - 1;
    const uint64_t size = file.big_endian(at, width) & unknown;
    at += width + (size == unknown ? 0 : size);
    if (id == kSegment && size != unknown) break;
  }
  return at > file.size();
}

/// MP4 and QuickTime, in fragments too. Some phones put data of their own after the last box.
bool is_mp4_truncated(FilePeek& file) {
  std::string type;
  uint64_t at = 0;
  while (at + 8 <= file.size()) {
    type = file.text(at + 4, 4);
    uint64_t size = file.big_endian(at, 4);
    if (size == 1) size = file.big_endian(at + 8, 8);
    if (size < 8) return false;
    if (size > file.size() - at) return type == "mdat" || type == "moof" || type == "moov";
    at += size;
  }
  return type == "moof" ||
         (type == "mdat" && file.big_endian(at, 1) == 0 && !is_padding_at(file, at));
}

/// A long AVI has several chunks. One that was written as a stream has all ones for its size.
bool is_avi_truncated(FilePeek& file) {
  for (uint64_t at = 0; file.text(at, 4) == "RIFF";) {
    const uint64_t size = file.little_endian(at + 4, 4);
    if (size == UINT32_MAX) return false;
    if (at + 8 + size > file.size()) return true;
    at += 8 + size + size % 2;
  }
  return false;
}

/// Its data is one object after the header, each with a size after its GUID.
bool is_asf_truncated(FilePeek& file) {
  const uint64_t data = file.little_endian(16, 8);
  return data > file.size() || file.little_endian(data + 16, 8) > file.size() - data;
}

/// Each tag is followed by its size, so a whole file's last bytes lead back to a tag of that size.
bool is_flv_truncated(FilePeek& file) {
  constexpr uint64_t kTagHeader = 11;
  const uint64_t size = file.big_endian(file.size() - 4, 4);
  if (size + 4 <= file.size() && file.big_endian(file.size() - 3 - size, 3) + kTagHeader == size) {
    return false;
  }
  // Some writers get those sizes wrong, so the tags' own have the last word.
  uint64_t at = file.big_endian(5, 4) + 4;
  while (!is_padding_at(file, at)) at += kTagHeader + file.big_endian(at + 1, 3) + 4;
  return at > file.size();
}

/// The last page must be whole, and say that it ends its stream.
bool is_ogg_truncated(FilePeek& file) {
  constexpr uint64_t kLongestPage = 65307;
  constexpr uint64_t kPageHeader = 27;
  constexpr uint64_t kEndOfStream = 4;
  const uint64_t tail = file.size() - std::min(file.size(), kLongestPage);
  const size_t last = file.text(tail, kLongestPage).rfind("OggS");
  if (last == std::string::npos) return false;
  const uint64_t page = tail + last;
  const uint64_t segments = file.big_endian(page + kPageHeader - 1, 1);
  uint64_t end = page + kPageHeader + segments;
  for (const unsigned char size : file.text(page + kPageHeader, segments)) end += size;
  return end > file.size() || (file.big_endian(page + 5, 1) & kEndOfStream) == 0;
}

/// Raw frames of one size, each after a line that starts with FRAME.
bool is_y4m_truncated(FilePeek& file) {
  constexpr std::string_view kMark = "FRAME\n";
  constexpr size_t kBlock = 1 << 16;
  const size_t first = file.text(0, kBlock).find(kMark);
  for (uint64_t at = first + 1; first != std::string::npos && at < file.size(); at += kBlock) {
    const size_t second = file.text(at, kBlock + kMark.size()).find(kMark);
    if (second == std::string::npos) continue;
    return !is_padding_at(file, file.size() - (file.size() - first) % (at + second - first));
  }
  return false;
}

/// Extensions and images, each with a chain of blocks, must lead to the trailer.
bool is_gif_truncated(FilePeek& file) {
  const auto palette_size = [&](uint64_t flags_at) {
    const uint64_t flags = file.big_endian(flags_at, 1);
    return (flags & 0x80) == 0 ? 0 : 6 << (flags & 7);
  };
  for (uint64_t at = 13 + palette_size(10); at < file.size(); ++at) {
    const std::string kind = file.text(at, 1);
    if (kind != "!" && kind != ",") return false;
    at += kind == "!" ? 2 : 11 + palette_size(at + 9);
    while (const uint64_t size = file.big_endian(at, 1)) at += 1 + size;
    // Some writers leave the trailer out.
    if (at + 1 == file.size()) return false;
  }
  return true;
}

bool is_png_truncated(FilePeek& file) {
  for (uint64_t at = 8; at < file.size(); at += 12 + file.big_endian(at, 4)) {
    if (file.text(at + 4, 4) == "IEND") return false;
  }
  return true;
}

/// Motion JPEG is one picture after another, so only padding follows the last one's end.
bool is_mjpeg_truncated(FilePeek& file) {
  constexpr uint64_t kTail = 1 << 12;
  const std::string tail = file.text(file.size() - std::min(file.size(), kTail), kTail);
  const size_t end = tail.rfind("\xFF\xD9");
  return end == std::string::npos ? tail.find_first_not_of('\0') != std::string::npos
                                  : tail.find("\xFF\xD8", end) != std::string::npos;
}

/// Its first pack says where the footer is, after a key and a length of varying width.
bool is_mxf_truncated(FilePeek& file) {
  const uint64_t length = file.big_endian(16, 1);
  const uint64_t pack = 17 + (length < 0x80 ? 0 : length - 0x80);
  return file.big_endian(pack + 24, 8) >= file.size();
}

/// The size of an MPEG transport stream's packets; 0 for another format.
uint64_t transport_packet_size(FilePeek& file) {
  constexpr uint64_t kSyncByte = 0x47;
  // Blu-ray and camcorders put four bytes before each packet.
  for (const auto& [first, size] : {std::pair(0, 188), std::pair(4, 192), std::pair(0, 204)}) {
    bool fits = true;
    for (int i = 0; i < 4; ++i) fits &= file.big_endian(first + i * size, 1) == kSyncByte;
    if (fits) return size;
  }
  return 0;
}

}  // namespace

bool is_truncated(const std::string& path) {
  FilePeek file(path);
  const std::string start = file.text(0, 8);
  if (start.starts_with("\x1A\x45\xDF\xA3")) return is_ebml_truncated(file);
  if (start.ends_with("ftyp") || start.ends_with("moov")) return is_mp4_truncated(file);
  if (start.starts_with("RIFF")) return is_avi_truncated(file);
  if (start.starts_with("\x30\x26\xB2\x75")) return is_asf_truncated(file);
  if (start.starts_with("FLV")) return is_flv_truncated(file);
  if (start.starts_with("OggS")) return is_ogg_truncated(file);
  if (start.starts_with("YUV4MPEG")) return is_y4m_truncated(file);
  if (start.starts_with("GIF8")) return is_gif_truncated(file);
  if (start.starts_with("\x89PNG")) return is_png_truncated(file);
  if (start.starts_with("\xFF\xD8")) return is_mjpeg_truncated(file);
  if (start.starts_with("\x06\x0E\x2B\x34")) return is_mxf_truncated(file);
  const uint64_t packet = transport_packet_size(file);
  return packet != 0 && !is_padding_at(file, file.size() - file.size() % packet);
}

}  // namespace ferrule::stream
