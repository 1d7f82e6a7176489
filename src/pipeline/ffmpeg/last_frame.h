#pragma once

#include <deque>

#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream {

/// Tells whether H.261, H.264, H.265 or MPEG-2 ends in the middle of a frame, where no container
/// gives the frame's size. FFmpeg makes up the rest of such a frame, and often reports nothing.
///
/// A whole frame decodes the same whatever follows its bytes, and whatever its buffer held before.
/// So the last one is decoded again, with other bytes in both places.
class LastFrameCheck {
 public:
  static bool suits(const AVCodecParameters& video);

  /// Takes each packet of the video.
  void see(const AVPacket& packet);
  bool is_cut(const AVCodecParameters& video) const;

 private:
  /// From the key frame before the latest, which frames just after the latest may still refer to.
  std::deque<Ffmpeg<AVPacket>> packets_;
  const AVPacket* latest_key_ = nullptr;
};

}  // namespace ferrule::stream
