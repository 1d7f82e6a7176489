// From FFmpeg's decoded frames to pictures.
#pragma once

#include <optional>

#include "base/block_pool.h"
#include "ferrule/picture.h"
#include "pipeline/ffmpeg/library.h"
#include "pipeline/video/video.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Each frame's orientation, as in Picture: by H.264's latest display orientation message, or else
/// by the container. FFmpeg gives a message only with the frame that carries it.
class Orientations {
 public:
  int of(const AVFrame& frame, const AVStream& video);

 private:
  std::optional<int> told_;
  /// How many consecutive key frames have carried a message.
  int64_t told_key_frames_ = 0;
};

class FrameConverter {
 public:
  /// Shares the frame's pixels, which `holder` keeps alive, if Picture has their format.
  Picture video_picture(const AVFrame& frame, const std::shared_ptr<void>& holder);
  /// As RGB, on white where it is transparent.
  Picture still_picture(const AVFrame& frame, Alpha alpha);

 private:
  Picture converted(const AVFrame& frame, Alpha alpha);

  Ffmpeg<SwsContext> scaler_;
  BlockPool pixels_;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
