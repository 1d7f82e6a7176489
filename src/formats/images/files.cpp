#include "formats/images/files.h"

#include <string_view>

#include "base/check.h"
#include "base/limits.h"
#include "base/tensors.h"
#include "formats/images/codecs.h"

namespace ferrule::image {
namespace {

constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
constexpr std::string_view kPngStart = "\x89PNG";

bool starts_with(std::span<const uint8_t> file, std::string_view start) {
  return std::string_view(reinterpret_cast<const char*>(file.data()), file.size())
      .starts_with(start);
}

Decoded decode_either(std::span<const uint8_t> file, bool is_on_white) {
  if (starts_with(file, kJpegStart)) return decode_jpeg(file);
  if (starts_with(file, kPngStart)) return decode_png(file, is_on_white);
  fail(ErrorKind::Unsupported, "the picture is neither JPEG nor PNG; convert it to one of those");
}

}  // namespace

void check_picture_size(uint32_t height, uint32_t width) {
  if (uint64_t{height} * width > limits::kPixels) {
    fail(ErrorKind::Limit, "a picture of {}x{} pixels is too large; the most is {} pixels", width,
         height, limits::kPixels);
  }
}

void blend_on_white(const uint8_t* rgba, uint8_t* rgb, int64_t pixels) {
  for (int64_t i = 0; i < pixels; ++i, rgba += 4) {
    for (int c = 0; c < 3; ++c) *rgb++ = 255 - ((255 - rgba[c]) * rgba[3] + 127) / 255;
  }
}

bool is_picture(std::span<const uint8_t> file) {
  return starts_with(file, kJpegStart) || starts_with(file, kPngStart);
}

Tensor decode(std::span<const uint8_t> file) { return decode_either(file, false).rgb; }

Picture decode_as_shown(std::span<const uint8_t> file) {
  const Decoded decoded = decode_either(file, true);
  Picture picture = picture_of(decoded.rgb);
  picture.orientation = decoded.orientation;
  return picture;
}

Picture picture_of(const Tensor& rgb) {
  return {.width = static_cast<int>(rgb.shape()[1]),
          .height = static_cast<int>(rgb.shape()[0]),
          .planes = {rgb.data<uint8_t>()},
          .strides = {static_cast<ptrdiff_t>(rgb.shape()[1] * 3)},
          .owner = TensorAccess::owner(rgb)};
}

}  // namespace ferrule::image
