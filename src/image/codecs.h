// The parts of decode().
#pragma once

#include <cstdint>
#include <span>

#include "ferrule/tensor.h"

namespace ferrule::image {

Tensor decode_jpeg(std::span<const uint8_t> file);
Tensor decode_png(std::span<const uint8_t> file);

/// Throws for a size that a small damaged file could claim in order to exhaust memory.
void check_picture_size(uint32_t height, uint32_t width);

}  // namespace ferrule::image
