#include <spng.h>

#include <charconv>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "base/check.h"
#include "base/tensors.h"
#include "formats/images/codecs.h"
#include "formats/images/files.h"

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

void check_png(int status) {
  require(status == SPNG_OK, "the PNG file is damaged: {}", spng_strerror(status));
}

auto open_png(std::span<const uint8_t> file) {
  auto context = make_png_context(0);
  // Text and profiles are compressed too, so they need a limit of their own.
  constexpr size_t kMostMetadata = size_t{1} << 28;
  check_png(spng_set_chunk_limits(context.get(), kMostMetadata, kMostMetadata));
  check_png(spng_set_png_buffer(context.get(), file.data(), file.size()));
  return context;
}

/// ImageMagick writes an empty line, a name and a size, and then lines of hexadecimal digits.
std::string bytes_of_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
  std::string digits(text);
  std::erase(digits, '\n');
  std::string bytes;
  for (size_t at = 0; at + 2 <= digits.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(digits.data() + at, digits.data() + at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

int orientation_in_chunks(spng_ctx* context) {
  spng_exif chunk{};
  spng_get_exif(context, &chunk);
  std::string exif(std::string_view(chunk.data, chunk.length));
  std::string_view xmp;
  uint32_t count = 0;
  spng_get_text(context, nullptr, &count);
  std::vector<spng_text> texts(count);
  spng_get_text(context, texts.data(), &count);
  for (const spng_text& each : texts) {
    const std::string_view keyword = each.keyword;
    const std::string_view text = each.text == nullptr ? "" : each.text;
    if (keyword == "XML:com.adobe.xmp") xmp = text;
    if (keyword == "Raw profile type exif" && exif.empty()) exif = bytes_of_raw_profile(text);
  }
  return orientation_by_metadata(exif, xmp);
}

}  // namespace

int png_orientation(std::span<const uint8_t> file) {
  return orientation_in_chunks(open_png(file).get());
}

Decoded decode_png(std::span<const uint8_t> file, bool is_on_white) {
  const auto context = open_png(file);
  spng_ihdr header{};
  check_png(spng_get_ihdr(context.get(), &header));
  check_picture_size(header.height, header.width);
  spng_trns transparency{};
  const bool blends = is_on_white && (header.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ||
                                      header.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA ||
                                      spng_get_trns(context.get(), &transparency) == SPNG_OK);
  Tensor pixels = uninitialized(DataType::UInt8, {header.height, header.width, blends ? 4 : 3});
  check_png(spng_decode_image(context.get(), pixels.raw_data(), pixels.byte_size(),
                              blends ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8,
                              blends ? SPNG_DECODE_TRNS : 0));
  // Read the remaining chunks, so that every checksum is verified.
  check_png(spng_decode_chunks(context.get()));
  return {blends ? on_white(pixels) : pixels, orientation_in_chunks(context.get())};
}

std::string encode_png(const Tensor& rgb, std::string_view comment) {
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
  std::string words(comment);
  spng_text text{
      .keyword = "Comment", .type = SPNG_TEXT, .length = words.size(), .text = words.data()};
  if (!words.empty()) check(spng_set_text(context.get(), &text, 1));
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
