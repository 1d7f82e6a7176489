// Replaces the folder ffmpeg in a build without FFmpeg's headers.
#include "base/check.h"
#include "pipeline/video/video.h"

#ifndef FERRULE_HAS_FFMPEG
namespace ferrule::stream {

void load_ffmpeg() {
  fail(ErrorKind::Unsupported,
       "this build of Ferrule has no video, and no pictures but JPEG and PNG. Install FFmpeg's "
       "development packages, as scripts/setup does, and build it again");
}

std::unique_ptr<VideoReader> open_video(const std::string&, SourceKind, int, std::function<bool()>,
                                        bool) {
  load_ffmpeg();
  return nullptr;
}

Picture decode_picture(std::string_view, const char*, Alpha) {
  load_ffmpeg();
  return {};
}

std::unique_ptr<VideoWriter> make_video_writer(const std::string&, double, double) {
  load_ffmpeg();
  return nullptr;
}

}  // namespace ferrule::stream
#endif
