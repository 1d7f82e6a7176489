// What FFmpeg does not tell of an HLS stream, and so is read from its parts as they are opened.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/ffmpeg/library.h"
#include "pipeline/video.h"

namespace ferrule::stream {

/// Where the range of bytes ends that FFmpeg asks for with these options; 0 for a whole file.
int64_t end_of_range(AVDictionary** options);

/// Whether such text stands where a segment should, as a server's page of error does.
bool is_false_segment(std::string_view text, std::string_view address);

/// Counts the segments that are transport streams of their own, whose continuity counters do not go
/// on from the one before.
class JoinWatch {
 public:
  void see_playlist(std::string_view text) {
    has_discontinuity_ |= text.find("#EXT-X-DISCONTINUITY") != std::string_view::npos;
  }
  /// Takes each part that has been peeked into, and is not text.
  void see_part(const AVIOContext& part);
  /// Whether such a segment is left to account for a jump of the counter.
  bool take_join();

 private:
  bool has_discontinuity_ = false;
  int64_t starts_ = 0;
};

/// Sees an encoder start its playlist anew. FFmpeg would wait for the old numbers to come again.
class RestartWatch {
 public:
  /// Takes each version of each playlist, and passes over other text.
  void see(const std::string& address, std::string_view text);
  const std::optional<VideoReader::Restart>& restart() const { return restart_; }

 private:
  /// The number after the last segment that each playlist has listed.
  std::map<std::string, double> ends_;
  std::optional<VideoReader::Restart> restart_;
};

/// Follows the dates that playlists give their segments.
class DateWatch {
 public:
  /// Takes each version of each playlist, and passes over other text.
  void see_playlist(const std::string& address, std::string_view text);
  /// Brings `dates` up to a part that has been opened, if that is a segment.
  void see_part(std::string_view address, VideoReader::Dates& dates) const;

 private:
  struct Segment {
    std::string name;
    std::optional<double> start;
    double length = 0;
    bool starts_run = false;

    std::optional<double> end() const { return start ? std::optional(*start + length) : start; }
  };

  std::map<std::string, std::vector<Segment>> playlists_;
};

}  // namespace ferrule::stream
