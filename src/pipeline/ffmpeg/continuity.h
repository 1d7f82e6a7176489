#pragma once

#include "pipeline/ffmpeg/library.h"
#include "pipeline/sources/file_peek.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Tells a loss in a transport stream's video from a join of two whole streams. FFmpeg marks a
/// packet as corrupt at both, since the continuity counter jumps.
class ContinuityCheck {
 public:
  /// Takes each packet of the video. Returns whether it is a key frame just after such a jump.
  bool see(const AVPacket& packet);
  /// Whether the latest packet starts a stream of its own. `input` holds the transport stream, or
  /// as much of it as is known.
  bool starts_anew(const AVPacket& packet, int pid, FilePeek& input) const;
  /// Whether the latest packet is a key frame whose time does not follow that of the one before.
  bool is_after_break(const AVPacket& packet) const;
  /// Records that the jump before the latest packet was a join, and not a loss.
  void excuse() { marks_ &= ~kAtJoin; }
  bool has_loss(bool is_at_end) const { return marks_ >= (is_at_end ? 1 : 2 * kEarliest); }

 private:
  /// The parser holds a frame back, so a join's mark comes two packets before its key frame, or
  /// three where each field is a packet.
  static constexpr unsigned kEarliest = 1 << 3;
  static constexpr unsigned kAtJoin = kEarliest | 1 << 2;

  /// Bit i is set if the packet i before the latest was marked, and has not been excused.
  unsigned marks_ = 0;
  /// The step in DTS from the previous packet to the latest, and the latest packet's DTS.
  double step_ = 0;
  double time_ = 0;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
