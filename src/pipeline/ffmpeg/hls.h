// Facts about an HLS stream that FFmpeg does not report, read from its playlists and segments as
// they are opened.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/ffmpeg/library.h"
#include "pipeline/video/video.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// The end of the byte range that FFmpeg requests with these options; 0 for a whole file.
int64_t end_of_range(AVDictionary** options);

/// Whether this text came in place of a segment, as a server's error page does.
bool is_false_segment(std::string_view text, std::string_view address);

/// Counts the segments that are independent transport streams, whose continuity counters do not
/// continue from the previous segment.
class JoinWatch {
 public:
  void see_playlist(std::string_view text) {
    has_discontinuity_ |= text.find("#EXT-X-DISCONTINUITY") != std::string_view::npos;
  }
  /// Takes each part that has been peeked into, and is not text.
  void see_part(const AVIOContext& part);
  /// Uses up one such segment to explain a jump of the counter. Returns false if none is left.
  bool take_join();

 private:
  bool has_discontinuity_ = false;
  int64_t starts_ = 0;
};

/// Detects an encoder that restarts its playlist. FFmpeg would wait for the sequence numbers to
/// reach their old values again.
class RestartWatch {
 public:
  /// Takes each version of each playlist, and passes over other text.
  void see(const std::string& address, std::string_view text);
  const std::optional<VideoState::Restart>& restart() const { return restart_; }

 private:
  /// The number after the last segment that each playlist has listed.
  std::map<std::string, double> ends_;
  std::optional<VideoState::Restart> restart_;
};

/// Follows the dates that playlists give their segments.
class DateWatch {
 public:
  /// Takes each version of each playlist, and passes over other text.
  void see_playlist(const std::string& address, std::string_view text);
  /// Updates `dates` for a part that has been opened, if that part is a segment.
  void see_part(std::string_view address, VideoState::Dates& dates) const;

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

}  // namespace ferrule::stream::FERRULE_FFMPEG
