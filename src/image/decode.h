// Reading JPEG and PNG files.
#pragma once

#include <cstdint>
#include <span>

#include "ferrule/tensor.h"

namespace ferrule::image {

/// The pixels of a JPEG or PNG file, told apart by content, as uint8 height x width x RGB. Grey,
/// palette and CMYK pictures are converted, 16-bit samples keep their high byte, and alpha is
/// dropped; orientation tags and colour profiles are not applied. Throws for a damaged file.
Tensor decode(std::span<const uint8_t> file);

}  // namespace ferrule::image
