#include "pipeline/video/video.h"

#include <utility>

#include "base/check.h"
#include "base/os/folders.h"
#include "pipeline/video/ffmpeg_loader.h"

namespace ferrule::stream {

std::unique_ptr<VideoReader> open_video(const std::string& source, SourceKind kind, int threads,
                                        std::function<bool()> is_interrupted, bool is_from_start) {
  // A missing file is taken for a video, as it has no content to tell by.
  if (ffmpeg_bindings().empty() && kind == SourceKind::VideoFile && source != "-" &&
      !os::has_entry(source)) {
    fail(ErrorKind::File, "there is no such file");
  }
  return load_ffmpeg().open_video(source, kind, threads, std::move(is_interrupted), is_from_start);
}

Picture decode_picture(std::string_view padded_file, const char* decoder_name, Alpha alpha) {
  return load_ffmpeg().decode_picture(padded_file, decoder_name, alpha);
}

std::unique_ptr<VideoWriter> make_video_writer(const std::string& path, double frame_rate,
                                               double pixel_aspect) {
  return load_ffmpeg().make_video_writer(path, frame_rate, pixel_aspect);
}

}  // namespace ferrule::stream
