#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>

#include "pipeline/clock.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// FFmpeg polls for the next segment of live DASH without a pause, and never notices that the
/// manifest has ended. While polling it calls only its interrupt callback, so this class uses that
/// callback to slow it down and to check the manifest.
class DashPacer {
 public:
  DashPacer(std::string manifest, std::function<bool()> is_interrupted)
      : manifest_(std::move(manifest)), is_interrupted_(std::move(is_interrupted)) {}

  /// For each packet of the video, with its decoding time in seconds.
  void see_packet(double time);
  /// For each call of the interrupt callback. It may sleep.
  void pace();
  /// Whether the manifest has turned static, and nothing new has come for a while since.
  bool has_ended() const { return has_ended_; }

 private:
  bool is_manifest_static();

  std::string manifest_;
  std::function<bool()> is_interrupted_;
  int64_t calls_since_packet_ = 0;
  /// How often a segment has been repeated since the manifest was last checked.
  int repeats_ = 0;
  double last_time_ = -HUGE_VAL;
  double latest_time_ = -HUGE_VAL;
  /// When the last new packet came, or the manifest was last checked.
  Clock::time_point last_news_ = Clock::now();
  std::optional<Clock::time_point> static_since_;
  bool has_ended_ = false;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
