// A source's time: its frames' timestamps, and how far it has fallen behind.
#pragma once

#include <deque>

#include "pipeline/clock.h"
#include "pipeline/video/video.h"

namespace ferrule::stream {

/// Assigns timestamps that keep increasing across loops, outages and jumps of the source's clock.
class Timeline {
 public:
  /// The next frames come from a new reader of the same source.
  void reopen();
  /// The next frames come from an encoder that has restarted, so none of them is a replay.
  void restart(const VideoReader::Restart& restart);
  /// Returns the frame's timestamp, or nothing for a replayed frame. A live playlist starts some
  /// segments back each time that it is opened.
  std::optional<double> place(const VideoReader::Timed& frame, const VideoReader& reader);

  double seconds_since_frame() const { return seconds_since(last_seen_); }

 private:
  struct Placed {
    size_t fingerprint;
    double timestamp;
  };

  bool is_replay(const VideoReader::Timed& frame, const VideoReader& reader);
  /// The gap between the reader's latest run of segments and the one before, if the playlist's
  /// dates give it and it has not been counted yet.
  std::optional<double> dated_pause(const VideoReader::Dates& dates) const;

  std::optional<double> last_;
  Clock::time_point last_seen_;
  /// Added to the reader's times to make timestamps.
  std::optional<double> offset_;
  bool is_reopened_ = false;
  /// How long the encoder was away before it started again.
  std::optional<double> pause_;
  /// As in VideoReader::Dates.
  std::optional<double> latest_date_;
  std::optional<double> end_of_earlier_reader_;
  /// The start of the latest run whose pause has been counted.
  std::optional<double> dated_run_;
  /// The latest frames of a live playlist.
  std::deque<Placed> recent_;
  bool may_replay_ = false;
  /// The timestamp of the last frame that this reader has repeated.
  std::optional<double> replayed_;
};

/// How far a segmented source has fallen behind real time. Its frames come in bursts, so a full
/// queue does not show that the stages are too slow; only the sum over many frames does.
class Backlog {
 public:
  void add_wait_for_stages(double seconds) { seconds_ += seconds; }
  /// For a frame that took `seconds` to fetch and decode.
  void add_frame(double timestamp, double seconds);
  bool is_too_long() const;

 private:
  double seconds_ = 0;
  double last_timestamp_ = 0;
};

}  // namespace ferrule::stream
