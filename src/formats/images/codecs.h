// The JPEG and PNG decoders behind decode(), and their helpers.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ferrule/tensor.h"

namespace ferrule::image {

struct Decoded {
  Tensor rgb;
  int orientation = 1;
};

Decoded decode_jpeg(std::span<const uint8_t> file);
Decoded decode_png(std::span<const uint8_t> file, bool is_on_white);

/// The orientation (1 to 8) in an EXIF block or, if that has none, in an XMP packet, as in Pillow.
/// Returns 1 if neither has a valid one. Either may be empty.
int orientation_by_metadata(std::string_view exif, std::string_view xmp);
/// Reads the orientation from the chunks before the pixels, without decoding the pixels.
int png_orientation(std::span<const uint8_t> file);

/// Turns RGBA pixels into RGB, which may start at the same address.
void blend_on_white(const uint8_t* rgba, uint8_t* rgb, int64_t pixels);

/// Throws for a size that a small damaged file could claim in order to exhaust memory.
void check_picture_size(uint32_t height, uint32_t width);

}  // namespace ferrule::image
