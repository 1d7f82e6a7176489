#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "pipeline/ffmpeg/dash_manifest.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Compares the times of a DASH recording's frames with its manifest. A segment that is cut between
/// two fragments is still a valid file, so only the times reveal the loss.
class DashTimes {
 public:
  /// The times of a packet, in seconds.
  struct Packet {
    double shown;
    double decoded;
    double length;
  };

  /// Takes each packet of the video.
  void see(size_t segment, const Packet& packet);
  /// Whether the manifest's length leaves room for another segment after the last frame.
  bool leaves_room(const DashManifest& manifest) const;
  /// The time of the first gap in the frames, in seconds from the first frame. Unless the segments
  /// are known to have several fragments, only times that the manifest states are checked, because
  /// a gap between two segments may be a real pause in the recording.
  std::optional<double> first_gap(const DashManifest& manifest, bool has_fragments) const;

 private:
  struct Span {
    size_t segment;
    Packet first;
    double last_decoded;
    double last_end;
  };

  bool is_steady() const { return longest_step_ < 1.5 * shortest_step_; }
  /// The duration of a frame; the longest, if the frame rate varies.
  double step() const;
  /// In seconds from the first frame. Where the rate varies, the end is the latest that it may be.
  double start_of(const Span& span) const;
  double end_of(const Span& span) const;

  std::vector<Span> spans_;
  /// The range of the steps in DTS between successive frames of one segment.
  double shortest_step_ = HUGE_VAL;
  double longest_step_ = 0;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
