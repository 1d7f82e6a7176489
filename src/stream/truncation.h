#pragma once

#include <string>

namespace ferrule::stream {

/// Whether a video file ends before its container's own structure does. FFmpeg takes most such
/// files to have simply ended. False for a format that has no structure to tell it by.
bool is_truncated(const std::string& path);

}  // namespace ferrule::stream
