#include "pipeline/ffmpeg/hls.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

constexpr std::string_view kPlaylistStart = "#EXTM3U";

/// The number that follows each occurrence of the tag.
std::vector<double> values_of_tag(std::string_view playlist, std::string_view tag) {
  std::vector<double> values;
  for (size_t at = 0; (at = playlist.find(tag, at)) != std::string_view::npos;) {
    at += tag.size();
    std::from_chars(playlist.data() + at, playlist.data() + playlist.size(), values.emplace_back());
  }
  return values;
}

/// Parses a date such as 2024-05-06T07:08:09.123+02:00 into seconds since 1970. The time zone may
/// lack its colon.
std::optional<double> seconds_of_date(std::string_view text) {
  constexpr size_t kSecondsAt = 17;
  if (text.size() < kSecondsAt + 2) return std::nullopt;
  const auto number = [&](size_t at, size_t digits) {
    const std::string_view field = text.substr(std::min(at, text.size()), digits);
    int value = 0;
    std::from_chars(field.data(), field.data() + field.size(), value);
    return value;
  };
  const auto day = std::chrono::year(number(0, 4)) / number(5, 2) / number(8, 2);
  if (!day.ok()) return std::nullopt;
  double seconds = 0;
  std::from_chars(text.data() + kSecondsAt, text.data() + text.size(), seconds,
                  std::chars_format::fixed);
  int minutes = number(11, 2) * 60 + number(14, 2);
  if (const size_t zone = text.find_first_of("+-", kSecondsAt); zone != std::string_view::npos) {
    const int ahead =
        number(zone + 1, 2) * 60 + number(zone + (text.find(':', zone) == zone + 3 ? 4 : 3), 2);
    minutes -= text[zone] == '+' ? ahead : -ahead;
  }
  const double days = std::chrono::sys_days(day).time_since_epoch().count();
  return (days * 24 * 60 + minutes) * 60 + seconds;
}

}  // namespace

int64_t end_of_range(AVDictionary** options) {
  const AVDictionaryEntry* end =
      options == nullptr ? nullptr : FFMPEG(av_dict_get)(*options, "end_offset", nullptr, 0);
  return end == nullptr ? 0 : std::strtoll(end->value, nullptr, 10);
}

bool is_false_segment(std::string_view text, std::string_view address) {
  constexpr size_t kKeySize = 16;
  const bool is_subtitles = text.find("WEBVTT") != std::string_view::npos ||
                            address.find(".vtt") != std::string_view::npos;
  return !text.starts_with(kPlaylistStart) && text.size() != kKeySize && !is_subtitles;
}

void JoinWatch::see_part(const AVIOContext& part) {
  const bool is_transport_stream = part.buf_end - part.buffer >= 188 && part.buffer[0] == 0x47;
  if (!is_transport_stream) return;
  if (starts_ == 0 || has_discontinuity_ || (part.buffer[3] & 15) == 0) ++starts_;
}

bool JoinWatch::take_join() {
  if (starts_ < 2) return false;
  --starts_;
  return true;
}

void RestartWatch::see(const std::string& address, std::string_view text) {
  const std::vector<double> lengths = values_of_tag(text, "#EXTINF:");
  if (!text.starts_with(kPlaylistStart) || lengths.empty()) return;
  const std::vector<double> first = values_of_tag(text, "#EXT-X-MEDIA-SEQUENCE:");
  const double end = (first.empty() ? 0 : first[0]) + static_cast<double>(lengths.size());
  double& highest = ends_[address];
  // A cache may hand out a playlist that is a segment or two old.
  if (end + 2 < highest || 2 * end <= highest) {
    restart_ = {std::accumulate(lengths.begin(), lengths.end(), 0.0)};
  }
  highest = std::max(highest, end);
}

void DateWatch::see_playlist(const std::string& address, std::string_view text) {
  // Segments that are ranges of one file cannot be told apart by their addresses.
  if (!text.starts_with(kPlaylistStart) || text.find("#EXT-X-BYTERANGE") != std::string_view::npos)
    return;
  constexpr std::string_view kDateTag = "#EXT-X-PROGRAM-DATE-TIME:";
  std::vector<Segment> segments;
  Segment next;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find_first_of("\r\n", at), text.size());
    const std::string_view line = text.substr(at, end - at);
    if (line.starts_with(kDateTag)) next.start = seconds_of_date(line.substr(kDateTag.size()));
    for (const double length : values_of_tag(line, "#EXTINF:")) next.length = length;
    next.starts_run |= line == "#EXT-X-DISCONTINUITY";
    if (line.empty() || line.starts_with('#')) continue;
    // FFmpeg opens the segment by its absolute URL, which ends with this name.
    next.name = line.substr(std::min(line.find_first_not_of("./"), line.size() - 1));
    segments.push_back(next);
    next = {.start = next.end()};
  }
  // A date also holds for the segments before it.
  for (size_t i = segments.size(); i-- > 1;) {
    if (segments[i].start && !segments[i].starts_run && !segments[i - 1].start) {
      segments[i - 1].start = *segments[i].start - segments[i - 1].length;
    }
  }
  playlists_[address] = std::move(segments);
}

void DateWatch::see_part(std::string_view address, VideoState::Dates& dates) const {
  const Segment* opened = nullptr;
  for (const auto& [playlist, segments] : playlists_) {
    for (const Segment& segment : segments) {
      // A suffix alone is ambiguous: "11.ts" also ends with "1.ts".
      const bool is_better = opened == nullptr || segment.name.size() > opened->name.size();
      if (is_better && address.ends_with(segment.name)) opened = &segment;
    }
  }
  if (opened == nullptr) return;
  if (opened->starts_run || !dates.end) dates = {dates.end, opened->start};
  dates.end = opened->end();
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
