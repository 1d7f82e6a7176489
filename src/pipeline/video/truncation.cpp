#include "pipeline/video/truncation.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "pipeline/video/transport_stream.h"

namespace ferrule::stream {
namespace {

/// Matroska and WebM. A file that was written as a stream gives no size for its segment, nor
/// perhaps for its clusters, so the walk goes on inside those.
bool is_ebml_truncated(FilePeek& file, uint64_t& next) {
  constexpr uint64_t kSegment = 0x18538067;
  const auto width_at = [&](uint64_t at) {
    return std::countl_zero(static_cast<uint8_t>(file.big_endian(at, 1))) + 1;
  };
  while (next < file.size()) {
    uint64_t at = next;
    const int id_width = width_at(at);
    if (id_width > 4) return false;
    const uint64_t id = file.big_endian(at, id_width);
    at += id_width;
    const int width = width_at(at);
    if (width > 8) return at >= file.size();
    const uint64_t unknown = (uint64_t{1} << 7 * width) - 1;
    const uint64_t size = file.big_endian(at, width) & unknown;
    at += width + (size == unknown ? 0 : size);
    if (id == kSegment && size != unknown) return at > file.size();
    next = at;
  }
  return next > file.size();
}

/// MP4 and QuickTime, in fragments too. Some phones put data of their own after the last box.
bool is_mp4_truncated(FilePeek& file, ContainerWalk& walk) {
  uint64_t& at = walk.at;
  std::string& type = walk.box;
  while (at + 8 <= file.size()) {
    type = file.text(at + 4, 4);
    if (type == "ftyp") walk.next_file = at;
    uint64_t size = file.big_endian(at, 4);
    if (size == 1) size = file.big_endian(at + 8, 8);
    if (size < 8) return false;
    at += std::min<uint64_t>(size, INT64_MAX);
  }
  if (at > file.size())
    return type == "mdat" || type == "moof" || type == "moov" || type == "styp" || type == "sidx";
  return type == "moof" || type == "styp" ||
         (type == "mdat" && file.big_endian(at, 1) == 0 && !file.is_padding_at(at));
}

/// A long AVI has several RIFF chunks. One that was written as a stream has all bits set in their
/// sizes, so the walk goes on inside the chunks.
bool is_avi_truncated(FilePeek& file, uint64_t& at) {
  const bool is_streamed = file.little_endian(4, 4) == UINT32_MAX;
  while (at < file.size() && (is_streamed ? !file.is_padding_at(at) : file.text(at, 4) == "RIFF")) {
    const uint64_t size = file.little_endian(at + 4, 4);
    at += size == UINT32_MAX ? 12 : 8 + size + size % 2;
  }
  // The last byte may only be padding.
  return at > file.size() + 1;
}

/// ASF has a header object and then one data object, each with a size after its GUID. A file that
/// was written as a stream gives no size for the data, but its packets all have the same size and
/// first byte.
bool is_asf_truncated(FilePeek& file, ContainerWalk& walk) {
  uint64_t& at = walk.at;
  constexpr uint64_t kDataHeader = 50;
  constexpr uint64_t kLongestHeader = 1 << 16;
  constexpr std::string_view kFileProperties = "\xA1\xDC\xAB\x8C\x47\xA9\xCF\x11";
  const uint64_t data = file.little_endian(16, 8);
  if (data > file.size()) return true;
  const uint64_t size = file.little_endian(data + 16, 8);
  if (size > kDataHeader) {
    if (size > file.size() - data) return true;
    at = std::max(at, data + size);
  } else {
    const size_t properties = file.text(0, std::min(data, kLongestHeader)).find(kFileProperties);
    const uint64_t packet =
        properties == std::string::npos ? 0 : file.little_endian(properties + 92, 4);
    const std::string start = file.text(data + kDataHeader, 1);
    at = std::max(at, data + kDataHeader);
    while (packet > 0 && at < file.size() && file.text(at, 1) == start) at += packet;
    if (at > file.size()) return true;
  }
  // Only an index, or the mark of a stream's end, may lie before the next file.
  constexpr uint64_t kLongestIndex = 1 << 20;
  const size_t next = file.text(at, kLongestIndex).find(file.text(0, 16));
  if (next != std::string::npos) walk.next_file = at + next;
  return false;
}

/// Each tag is followed by its size, so a whole file's last bytes lead back to a tag of that size.
/// Some writers get those sizes wrong, so the sizes in the tags' own headers are checked too.
bool is_flv_truncated(FilePeek& file, ContainerWalk& walk) {
  constexpr uint64_t kTagHeader = 11;
  uint64_t& at = walk.at;
  while (at < file.size() && !file.is_padding_at(at)) {
    const bool is_header = file.text(at, 4) == "FLV\x01";
    if (is_header) walk.next_file = at;
    at += (is_header ? file.big_endian(at + 5, 4) : kTagHeader + file.big_endian(at + 1, 3)) + 4;
  }
  const uint64_t size = file.big_endian(file.size() - 4, 4);
  const bool ends_with_tag =
      size + 4 <= file.size() && file.big_endian(file.size() - 3 - size, 3) + kTagHeader == size;
  return !ends_with_tag && at > file.size();
}

/// The pages must be whole, and each stream must have one that ends it.
bool is_ogg_truncated(FilePeek& file, uint64_t& at, int64_t& open_streams) {
  constexpr uint64_t kPageHeader = 27;
  constexpr uint64_t kBeginsStream = 2;
  constexpr uint64_t kEndsStream = 4;
  while (at < file.size() && file.text(at, 4) == "OggS") {
    const uint64_t flags = file.big_endian(at + 5, 1);
    open_streams += ((flags & kBeginsStream) != 0 ? 1 : 0) - ((flags & kEndsStream) != 0 ? 1 : 0);
    const uint64_t segments = file.big_endian(at + kPageHeader - 1, 1);
    for (const unsigned char size : file.text(at + kPageHeader, segments)) at += size;
    at += kPageHeader + segments;
  }
  return at > file.size() || open_streams > 0;
}

/// Raw frames of one size, each after a line that starts with FRAME.
bool is_y4m_truncated(FilePeek& file, uint64_t& at, uint64_t& frame_size) {
  constexpr std::string_view kMark = "FRAME\n";
  constexpr uint64_t kBlock = 1 << 16;
  const size_t first = file.text(0, kBlock).find(kMark);
  if (first == std::string::npos) return false;
  for (at = std::max<uint64_t>(at, first + 1); frame_size == 0 && at < file.size(); at += kBlock) {
    const size_t second = file.text(at, kBlock + kMark.size()).find(kMark);
    if (second != std::string::npos) frame_size = at + second - first;
  }
  return frame_size > 0 &&
         !file.is_padding_at(file.size() - std::min((file.size() - first) % frame_size, kBlock));
}

/// Extensions and images, each with a chain of blocks, must lead to the trailer.
bool is_gif_truncated(FilePeek& file, ContainerWalk& walk) {
  uint64_t& next = walk.at;
  const auto palette_size = [&](uint64_t flags_at) {
    const uint64_t flags = file.big_endian(flags_at, 1);
    return (flags & 0x80) == 0 ? 0 : 6 << (flags & 7);
  };
  for (uint64_t at = next > 0 ? next : 13 + palette_size(10); at < file.size(); ++at) {
    next = at;
    const std::string kind = file.text(at, 1);
    if (file.text(at, 5) == ";GIF8") walk.next_file = at + 1;
    if (kind != "!" && kind != ",") return false;
    at += kind == "!" ? 2 : 11 + palette_size(at + 9);
    while (const uint64_t size = file.big_endian(at, 1)) at += 1 + size;
    // Some writers leave the trailer out.
    if (at + 1 == file.size()) return false;
  }
  return true;
}

bool is_png_truncated(FilePeek& file, ContainerWalk& walk) {
  uint64_t& at = walk.at;
  for (at = std::max<uint64_t>(at, 8); at < file.size(); at += 12 + file.big_endian(at, 4)) {
    if (file.text(at + 4, 4) != "IEND") continue;
    if (file.text(at + 12, 8) == file.text(0, 8)) walk.next_file = at + 12;
    return false;
  }
  return true;
}

/// Motion JPEG is one picture after another, so only padding follows the last one's end.
bool is_mjpeg_truncated(FilePeek& file) {
  constexpr uint64_t kTail = 1 << 12;
  const std::string tail = file.text(file.size() - std::min(file.size(), kTail), kTail);
  const size_t end = tail.rfind("\xFF\xD9");
  return end == std::string::npos
             ? tail.find_first_not_of('\0') != std::string::npos
             : tail.find("\xFF\xD8", end) != std::string::npos || tail.substr(end + 2) == "\xFF";
}

/// MXF's first partition pack gives the footer's offset, after a key and a variable-size length.
bool is_mxf_truncated(FilePeek& file) {
  const uint64_t length = file.big_endian(16, 1);
  const uint64_t pack = 17 + (length < 0x80 ? 0 : length - 0x80);
  return file.big_endian(pack + 24, 8) >= file.size();
}

/// AMV leaves all its sizes zero, but ends with a marker.
bool is_amv_truncated(FilePeek& file) {
  constexpr uint64_t kTail = 1 << 16;
  const std::string tail = file.text(file.size() - std::min(file.size(), kTail), kTail);
  return tail.find("AMV_END_") == std::string::npos &&
         tail.find_first_not_of('\0') != std::string::npos;
}

/// Each unit of Dirac and VC-2 says how far it is to the next, or 0 if it ends a sequence.
bool is_dirac_truncated(FilePeek& file, uint64_t& at) {
  constexpr uint64_t kUnitHeader = 13;
  while (at < file.size() && !file.is_padding_at(at)) {
    if (at + kUnitHeader <= file.size() && file.text(at, 4) != "BBCD") return false;
    at += std::max(file.big_endian(at + 5, 4), kUnitHeader);
  }
  return at > file.size();
}

/// Resumes from the position in `walk`, and reads nothing before that except the file's start.
bool ends_early(FilePeek& file, ContainerWalk& walk) {
  const std::string start = file.text(0, 8);
  // A segment of DASH starts with a cluster, or with the boxes of a fragment.
  if (start.starts_with("\x1A\x45\xDF\xA3") || start.starts_with("\x1F\x43\xB6\x75")) {
    return is_ebml_truncated(file, walk.at);
  }
  for (const char* box : {"ftyp", "moov", "styp", "sidx", "moof"}) {
    if (start.ends_with(box)) return is_mp4_truncated(file, walk);
  }
  if (start.starts_with("RIFF")) {
    return file.text(8, 4) == "AMV " ? is_amv_truncated(file) : is_avi_truncated(file, walk.at);
  }
  if (start.starts_with("BBCD")) return is_dirac_truncated(file, walk.at);
  if (start.starts_with("\x30\x26\xB2\x75")) return is_asf_truncated(file, walk);
  if (start.starts_with("FLV")) return is_flv_truncated(file, walk);
  if (start.starts_with("OggS")) return is_ogg_truncated(file, walk.at, walk.open_streams);
  if (start.starts_with("YUV4MPEG")) return is_y4m_truncated(file, walk.at, walk.frame_size);
  if (start.starts_with("GIF8")) return is_gif_truncated(file, walk);
  if (start.starts_with("\x89PNG")) return is_png_truncated(file, walk);
  if (start.starts_with("\xFF\xD8")) return is_mjpeg_truncated(file);
  if (start.starts_with("\x06\x0E\x2B\x34")) return is_mxf_truncated(file);
  return is_transport_stream_truncated(file);
}

}  // namespace

Ending ending_of(FilePeek& file) {
  ContainerWalk walk;
  const bool is_cut = ends_early(file, walk);
  return {is_cut, walk.next_file};
}

uint64_t start_of_second_mp4(FilePeek& file) {
  if (file.text(4, 4) != "ftyp") return 0;
  for (uint64_t at = 0; at + 8 <= file.size();) {
    if (at > 0 && file.text(at + 4, 4) == "ftyp") return at;
    uint64_t size = file.big_endian(at, 4);
    if (size == 1) size = file.big_endian(at + 8, 8);
    if (size < 8 || size > file.size()) break;
    at += size;
  }
  return 0;
}

bool has_index_last(FilePeek& file) {
  uint64_t at = 0;
  while (file.text(at + 4, 4) != "mdat") {
    const uint64_t size = file.big_endian(at, 4);
    if (size < 8 || file.text(at + 4, 4) == "moov") return false;
    at += size;
  }
  return true;
}

bool PacketTiling::is_truncated(FilePeek& file) const {
  return end_ > 0 && file.size() > 0 &&
         (std::cmp_greater(end_, file.size()) || !file.is_padding_at(end_));
}

void TruncationWatch::see(uint64_t at, std::string_view bytes) {
  constexpr size_t kKept = 1 << 21;
  // Longer than any header, so that a walk does not take one that has half come for the end.
  constexpr size_t kMargin = 1 << 17;
  if (at == first_.size() && at < 2 * kMargin) first_ += bytes;
  // The reader has jumped to another position.
  if (at != latest_at_ + latest_.size()) {
    latest_.clear();
    latest_at_ = at;
  }
  latest_ += bytes;
  if (latest_.size() < 2 * kKept) return;
  walk_to(latest_at_ + latest_.size() - kMargin);
  latest_at_ += latest_.size() - kKept;
  latest_.erase(0, latest_.size() - kKept);
}

std::optional<std::string> TruncationWatch::kept_text(uint64_t at, size_t count) const {
  if (at >= latest_at_)
    return latest_.substr(std::min<uint64_t>(at - latest_at_, latest_.size()), count);
  const bool has_all = first_.size() >= latest_at_ + latest_.size();
  if (at + count <= first_.size() || has_all) return first_.substr(at, count);
  return std::nullopt;
}

FilePeek TruncationWatch::kept() const {
  return {latest_at_ + latest_.size(),
          [this](uint64_t at, size_t count) { return kept_text(at, count).value_or(""); }};
}

Ending TruncationWatch::walk_to(uint64_t end) {
  bool has_missed = false;
  FilePeek file(end, [&](uint64_t at, size_t count) {
    std::optional<std::string> text = kept_text(at, count);
    has_missed |= !text;
    return std::move(text).value_or("");
  });
  ContainerWalk walk = walk_;
  const bool is_early = ends_early(file, walk);
  if (has_missed) return {};
  walk_ = std::move(walk);
  return {is_early, walk_.next_file};
}

}  // namespace ferrule::stream
