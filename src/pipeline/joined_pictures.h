#pragma once

#include <string>

namespace ferrule::stream {

/// Throws if a JPEG, PNG, BMP or WebP file has another of its kind after it, as those of FFmpeg's
/// image2pipe do. A decoder would read only the first.
void refuse_joined_pictures(const std::string& path);

}  // namespace ferrule::stream
