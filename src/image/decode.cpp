#include "image/decode.h"

#include <string_view>

#include "base/check.h"
#include "image/codecs.h"

namespace ferrule::image {

void check_picture_size(uint32_t height, uint32_t width) {
  constexpr uint64_t kMostPixels = uint64_t{1} << 28;
  if (uint64_t{height} * width > kMostPixels) {
    fail(ErrorKind::Limit, "a picture of {}x{} pixels is too large; the most is {} pixels", width,
         height, kMostPixels);
  }
}

Tensor decode(std::span<const uint8_t> file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  if (bytes.starts_with("\xFF\xD8\xFF")) return decode_jpeg(file);
  if (bytes.starts_with("\x89PNG")) return decode_png(file);
  fail(ErrorKind::Unsupported, "the picture is neither JPEG nor PNG; convert it to one of those");
}

}  // namespace ferrule::image
