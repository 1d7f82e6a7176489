#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>

namespace ferrule::stream {

/// Finds a segment that a DASH recording lacks. FFmpeg passes over one in silence, and does not
/// open them through its caller, so the frames that came are compared with the manifest.
class DashSegmentCheck {
 public:
  /// Takes each packet of the video, with its times in seconds.
  void see(double start, double length, bool is_key);
  /// When the first segment without frames starts, in seconds from the start of the recording.
  std::optional<double> first_missing(std::string_view manifest, std::string_view video_id) const;

 private:
  /// The end of each frame, by its start.
  std::map<double, double> frames_;
  std::set<double> keys_;
};

bool has_several_periods(std::string_view manifest);

}  // namespace ferrule::stream
