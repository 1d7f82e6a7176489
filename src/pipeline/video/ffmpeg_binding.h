// FFmpeg's structs differ between its major versions, so the folder ffmpeg is compiled once for
// each version whose headers the build has. Each copy registers itself as a binding.
#pragma once

#include <vector>

#include "pipeline/video/video.h"

namespace ferrule::stream {

struct FfmpegBinding {
  /// The major versions of the libraries, which their file names end with.
  int avformat;
  int avdevice;
  int avutil;
  int swscale;

  decltype(stream::open_video)* open_video;
  decltype(stream::decode_picture)* decode_picture;
  decltype(stream::make_video_writer)* make_video_writer;

  /// FFmpeg's own major version, which has risen together with libavformat's since 4.
  int release() const { return avformat - 54; }
};

/// Define one at namespace scope to add a binding.
struct FfmpegRegistration {
  explicit FfmpegRegistration(const FfmpegBinding& binding);
};

/// The newest first. Empty in a build without video.
const std::vector<FfmpegBinding>& ffmpeg_bindings();

}  // namespace ferrule::stream
