// The pages of a TIFF file. FFmpeg decodes their pixels, but knows only the first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/picture.h"

namespace ferrule::stream {

/// Where each page's directory of tags starts. Thumbnails and masks are left out. One that lies
/// past the end is kept, to be reported as damaged.
std::vector<uint32_t> tiff_directories(const std::string& path);

/// Whether another TIFF file follows this one.
bool has_joined_tiff(std::string_view file);

/// The file is padded as for decode_picture(). It is changed, so that a page can be decoded once.
Picture decode_tiff_page(std::string& padded_file, uint32_t directory);

}  // namespace ferrule::stream
