#pragma once

#include <string>

namespace ferrule::stream {

/// Throws if several JPEG, PNG, BMP or WebP files are concatenated in this one, as FFmpeg's
/// image2pipe writes them. A decoder would silently read only the first.
void refuse_joined_pictures(const std::string& path);

}  // namespace ferrule::stream
