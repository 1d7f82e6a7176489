// The parts of decode().
#pragma once

#include <cstdint>
#include <span>

#include "ferrule/tensor.h"

namespace ferrule::image {

struct Decoded {
  Tensor rgb;
  int orientation = 1;
};

Decoded decode_jpeg(std::span<const uint8_t> file);
Decoded decode_png(std::span<const uint8_t> file, bool is_on_white);

/// The orientation in an EXIF block, which starts as a TIFF file does; 1 if it has no valid one.
int exif_orientation(std::span<const uint8_t> exif);

/// Turns RGBA pixels into RGB, which may start at the same address.
void blend_on_white(const uint8_t* rgba, uint8_t* rgb, int64_t pixels);

/// Throws for a size that a small damaged file could claim in order to exhaust memory.
void check_picture_size(uint32_t height, uint32_t width);

}  // namespace ferrule::image
