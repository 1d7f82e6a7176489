#pragma once

#include <memory>
#include <string>

#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// The formats that a segment may have. Any other could name further files.
constexpr const char* kSegmentFormats = "mov,matroska,mpegts";

/// Opens a demuxer that owns the bytes. Null if they cannot be opened.
std::shared_ptr<AVFormatContext> open_segment(std::string bytes);

}  // namespace ferrule::stream::FERRULE_FFMPEG
