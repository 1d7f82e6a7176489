#include <spng.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "base/check.h"
#include "base/tensors.h"
#include "image/codecs.h"
#include "image/files.h"

namespace ferrule::image {
namespace {

auto make_png_context(int flags) {
  std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> context(spng_ctx_new(flags), spng_ctx_free);
  if (!context) throw std::bad_alloc();
  return context;
}

Tensor on_white(const Tensor& rgba) {
  Tensor rgb = uninitialized(DataType::UInt8, {rgba.shape()[0], rgba.shape()[1], 3});
  blend_on_white(rgba.data<uint8_t>(), rgb.data<uint8_t>(), rgb.size() / 3);
  return rgb;
}

}  // namespace

Decoded decode_png(std::span<const uint8_t> file, bool is_on_white) {
  const auto check = [](int status) {
    require(status == SPNG_OK, "the PNG file is damaged: {}", spng_strerror(status));
  };
  const auto context = make_png_context(0);
  // Text and profiles are compressed too, so they need a limit of their own.
  constexpr size_t kMostMetadata = size_t{1} << 28;
  check(spng_set_chunk_limits(context.get(), kMostMetadata, kMostMetadata));
  check(spng_set_png_buffer(context.get(), file.data(), file.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(context.get(), &header));
  check_picture_size(header.height, header.width);
  spng_trns transparency{};
  const bool blends = is_on_white && (header.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ||
                                      header.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA ||
                                      spng_get_trns(context.get(), &transparency) == SPNG_OK);
  Tensor pixels = uninitialized(DataType::UInt8, {header.height, header.width, blends ? 4 : 3});
  check(spng_decode_image(context.get(), pixels.raw_data(), pixels.byte_size(),
                          blends ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8, blends ? SPNG_DECODE_TRNS : 0));
  // This reaches the last checksum.
  check(spng_decode_chunks(context.get()));
  spng_exif exif{};
  spng_get_exif(context.get(), &exif);
  return {blends ? on_white(pixels) : pixels,
          exif_orientation({reinterpret_cast<const uint8_t*>(exif.data), exif.length})};
}

std::string encode_png(const Tensor& rgb) {
  const auto check = [](int status) {
    require(status == SPNG_OK, "the picture cannot be written as PNG: {}", spng_strerror(status));
  };
  const auto context = make_png_context(SPNG_CTX_ENCODER);
  spng_ihdr header{.width = static_cast<uint32_t>(rgb.shape()[1]),
                   .height = static_cast<uint32_t>(rgb.shape()[0]),
                   .bit_depth = 8,
                   .color_type = SPNG_COLOR_TYPE_TRUECOLOR};
  check(spng_set_option(context.get(), SPNG_ENCODE_TO_BUFFER, 1));
  check(spng_set_option(context.get(), SPNG_IMG_COMPRESSION_LEVEL, 1));
  check(spng_set_ihdr(context.get(), &header));
  check(spng_encode_image(context.get(), rgb.raw_data(), rgb.byte_size(), SPNG_FMT_PNG,
                          SPNG_ENCODE_FINALIZE));
  size_t size = 0;
  int status = SPNG_OK;
  const std::unique_ptr<void, decltype(&std::free)> bytes(
      spng_get_png_buffer(context.get(), &size, &status), std::free);
  check(status);
  return {static_cast<const char*>(bytes.get()), size};
}

}  // namespace ferrule::image
