#pragma once

#include <deque>

#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Tells whether H.261, H.264, H.265 or MPEG-2 ends in the middle of a frame, where no container
/// gives the frame's size. FFmpeg conceals the missing part, and often reports nothing. A whole
/// frame decodes the same whatever follows its bytes, and whatever its output buffer held before.
/// So this decodes the last frame again with other bytes in both places, and compares.
class LastFrameCheck {
 public:
  static bool suits(const AVCodecParameters& video);

  /// Takes each packet of the video.
  void see(const AVPacket& packet);
  bool is_cut(const AVCodecParameters& video) const;

 private:
  /// The packets since the second-latest key frame, because frames just after the latest key frame
  /// may still refer to earlier ones.
  std::deque<Ffmpeg<AVPacket>> packets_;
  const AVPacket* latest_key_ = nullptr;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
