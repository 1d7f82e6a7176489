#include "stream/ffmpeg/hls.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>
#include <vector>

namespace ferrule::stream {
namespace {

constexpr std::string_view kPlaylistStart = "#EXTM3U";

/// The numbers after each such tag.
std::vector<double> values_of_tag(std::string_view playlist, std::string_view tag) {
  std::vector<double> values;
  for (size_t at = 0; (at = playlist.find(tag, at)) != std::string_view::npos;) {
    at += tag.size();
    std::from_chars(playlist.data() + at, playlist.data() + playlist.size(), values.emplace_back());
  }
  return values;
}

}  // namespace

std::optional<std::string> peek_text(AVIOContext& part) {
  constexpr size_t kLongestText = 1 << 24;
  std::string seen;
  std::string piece(part.buffer_size, '\0');
  bool is_text = true;
  while (is_text) {
    const int count = FFMPEG(avio_read_partial)(&part, reinterpret_cast<uint8_t*>(piece.data()),
                                                part.buffer_size);
    if (count <= 0) break;
    seen.append(piece, 0, count);
    is_text = seen.size() < kLongestText &&
              std::none_of(
                  piece.begin(), piece.begin() + count, [](unsigned char c) { return c < '\t'; });
  }
  // A server may not allow a seek, so what was read becomes the context's buffer.
  const int size = std::max(part.buffer_size, static_cast<int>(seen.size()));
  auto* buffer = static_cast<uint8_t*>(FFMPEG(av_malloc)(size));
  if (buffer == nullptr) throw std::bad_alloc();
  FFMPEG(av_free)(std::exchange(part.buffer, buffer));
  part.buffer_size = size;
  part.buf_ptr = part.buf_ptr_max = buffer;
  part.buf_end = std::ranges::copy(seen, buffer).out;
  part.eof_reached = 0;
  if (!is_text || part.error < 0) return std::nullopt;
  return seen;
}

bool is_false_segment(std::string_view text, std::string_view address) {
  constexpr size_t kKeySize = 16;
  const bool is_subtitles = text.find("WEBVTT") != std::string_view::npos ||
                            address.find(".vtt") != std::string_view::npos;
  return !text.starts_with(kPlaylistStart) && text.size() != kKeySize && !is_subtitles;
}

void RestartWatch::see(const std::string& address, std::string_view text) {
  const std::vector<double> lengths = values_of_tag(text, "#EXTINF:");
  if (!text.starts_with(kPlaylistStart) || lengths.empty()) return;
  const std::vector<double> first = values_of_tag(text, "#EXT-X-MEDIA-SEQUENCE:");
  const double end = (first.empty() ? 0 : first[0]) + static_cast<double>(lengths.size());
  double& highest = ends_[address];
  // A cache may hand out a playlist that is a segment or two old.
  if (end + 2 < highest || 2 * end <= highest) {
    restart_ = {std::accumulate(lengths.begin(), lengths.end(), 0.0), std::ranges::max(lengths)};
  }
  highest = std::max(highest, end);
}

}  // namespace ferrule::stream
