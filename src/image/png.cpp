#include <spng.h>

#include <memory>
#include <new>

#include "base/check.h"
#include "base/tensors.h"
#include "image/codecs.h"

namespace ferrule::image {

Tensor decode_png(std::span<const uint8_t> file) {
  const auto check = [](int status) {
    require(status == SPNG_OK, "the PNG file is damaged: {}", spng_strerror(status));
  };
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> context(spng_ctx_new(0), spng_ctx_free);
  if (!context) throw std::bad_alloc();
  // Text and profiles are compressed too, so they need a limit of their own.
  constexpr size_t kMostMetadata = size_t{1} << 28;
  check(spng_set_chunk_limits(context.get(), kMostMetadata, kMostMetadata));
  check(spng_set_png_buffer(context.get(), file.data(), file.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(context.get(), &header));
  check_picture_size(header.height, header.width);
  Tensor picture = uninitialized(DataType::UInt8, {header.height, header.width, 3});
  check(
      spng_decode_image(context.get(), picture.raw_data(), picture.byte_size(), SPNG_FMT_RGB8, 0));
  // This reaches the last checksum.
  check(spng_decode_chunks(context.get()));
  return picture;
}

}  // namespace ferrule::image
