// The pages of a TIFF file. FFmpeg decodes their pixels, but knows only the first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/picture.h"

namespace ferrule::stream {

/// The offset of each page's image file directory. Thumbnails and masks are left out. An offset
/// past the end of the file is kept, so that the page is reported as damaged.
std::vector<uint32_t> tiff_directories(const std::string& path);

/// Whether a second TIFF file has been appended to this one.
bool has_joined_tiff(std::string_view file);

/// The file must be padded as for decode_picture(). It is modified in place, so each page can be
/// decoded only once.
Picture decode_tiff_page(std::string& padded_file, uint32_t directory);

}  // namespace ferrule::stream
