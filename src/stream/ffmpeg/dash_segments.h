#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stream/ffmpeg/dash_manifest.h"

namespace ferrule::stream {

/// Finds a segment of a DASH recording that is missing or cut short. FFmpeg passes over both in
/// silence, and does not open segments through its caller. So the frames that came are compared
/// with the manifest, and where they leave a doubt the segments are read again.
class DashSegmentCheck {
 public:
  /// The times of a packet, in seconds.
  struct Packet {
    double shown;
    double decoded;
    double length;
    bool is_key;
  };

  /// Takes each packet of the video.
  void see(const Packet& packet);
  /// What is lost; empty if nothing is.
  std::string find_loss(const DashManifest& manifest,
                        const std::function<bool()>& is_interrupted) const;

 private:
  /// The frames from one key frame to the next.
  struct Group {
    Packet first;
    double last_decoded;
    double last_end;
  };

  /// The times between frames that are decoded one after the other.
  struct Steps {
    double shortest = HUGE_VAL;
    double longest = 0;

    void add(double step);
  };

  /// Those within groups, since a loss lies between two. Where all are key frames, all.
  const Steps& steps() const { return inner_steps_.longest > 0 ? inner_steps_ : all_steps_; }
  bool is_steady() const { return steps().longest < 1.5 * steps().shortest; }
  /// The time of a frame, or the longest where they differ.
  double step() const;
  double start_of(const Group& group) const;
  /// When a group's last frame ends, at the latest.
  double end_of(const Group& group) const;
  double time_covered() const;
  /// When the frames first stop though they should go on, where the segments' files are whole.
  std::optional<double> first_gap(const DashManifest& manifest) const;

  std::vector<Group> groups_;
  Steps inner_steps_;
  Steps all_steps_;
};

}  // namespace ferrule::stream
