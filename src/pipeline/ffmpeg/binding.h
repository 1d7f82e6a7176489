// The functions of video/video.h, for one major version of FFmpeg.
#pragma once

#include "pipeline/video/video.h"

namespace ferrule::stream::FERRULE_FFMPEG {

std::unique_ptr<VideoReader> open_reader(const std::string& source, SourceKind kind, int threads,
                                         std::function<bool()> is_interrupted, bool is_from_start);

Picture decode_still(std::string_view padded_file, const char* decoder_name, Alpha alpha);

std::unique_ptr<VideoWriter> make_writer(const std::string& path, double frame_rate,
                                         double pixel_aspect);

}  // namespace ferrule::stream::FERRULE_FFMPEG
