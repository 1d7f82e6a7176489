// Reading and writing JPEG and PNG files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ferrule/picture.h"
#include "ferrule/tensor.h"

namespace ferrule::image {

/// Whether a file starts as a JPEG or PNG file does.
bool is_picture(std::span<const uint8_t> file);

/// The pixels of a JPEG or PNG file, told apart by content, as uint8 height x width x RGB. Grey,
/// palette and CMYK pictures are converted, 16-bit samples keep their high byte, and alpha is
/// dropped; orientation tags and colour profiles are not applied. Throws for a damaged file.
Tensor decode(std::span<const uint8_t> file);

/// Decodes the file as a viewer shows it: with its orientation, and on white where transparent.
Picture decode_as_shown(std::span<const uint8_t> file);

/// A picture that shares a tensor of height x width x RGB.
Picture picture_of(const Tensor& rgb);

/// Each encodes a tensor of height x width x RGB, and returns the file's bytes.
std::string encode_jpeg(const Tensor& rgb, std::string_view comment = {});
std::string encode_png(const Tensor& rgb, std::string_view comment = {});

}  // namespace ferrule::image
