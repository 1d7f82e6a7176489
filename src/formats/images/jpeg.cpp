// clang-format off: jpeglib.h uses FILE without declaring it, and jerror.h needs its settings.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/function_ref.h"
#include "base/tensors.h"
#include "formats/images/codecs.h"
#include "formats/images/files.h"

namespace ferrule::image {
namespace {

/// Counts padding: the runs of one byte value before the marker at `last`, and before each restart
/// marker since `first`. libjpeg skips short padding silently, but adds it to the byte count of its
/// next warning.
int64_t filler_before_markers(const uint8_t* first, const uint8_t* last) {
  int64_t total = 0;
  for (const uint8_t* marker = first + 1; marker <= last; ++marker) {
    if (marker != last && (marker[0] != 0xFF || (marker[1] & 0xF8) != JPEG_RST0)) continue;
    const uint8_t* end = marker;
    while (end - 1 > first && end[-1] == 0xFF) --end;
    const uint8_t* begin = end - 1;
    while (begin > first && begin[-1] == *begin) --begin;
    if (end - begin > 1 || *begin == 0 || *begin == last[-1]) total += end - begin;
  }
  return total;
}

/// libjpeg's state for reading or writing, with its errors turned into exceptions.
template <class Info>
class JpegCodec {
 public:
  explicit JpegCodec(const char* failure) : failure_(failure) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = give_up;
    // libjpeg only warns about a truncated or corrupt file, and invents the missing pixels.
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level < 0 && !own(common).is_harmless(common->err->msg_code)) give_up(common);
    };
  }
  JpegCodec(const JpegCodec&) = delete;
  JpegCodec& operator=(const JpegCodec&) = delete;
  ~JpegCodec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&info)); }

  /// An exception cannot portably unwind through libjpeg, so an error leaves `calls` by longjmp.
  /// `calls` must therefore hold no object with a destructor.
  void guarded(FunctionRef<void()> calls) {
    if (setjmp(escape_) == 0) {
      calls();
      return;
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message.data());
    fail("{}: {}", failure_, message.data());
  }

  Info info{};
  bool is_in_header = true;
  /// The range of the input in which no padding has been reported yet.
  const uint8_t* start = nullptr;
  const uint8_t* end = nullptr;

 private:
  static JpegCodec& own(j_common_ptr common) {
    return *static_cast<JpegCodec*>(common->client_data);
  }
  [[noreturn]] static void give_up(j_common_ptr common) { std::longjmp(own(common).escape_, 1); }

  /// Oddities that cameras and phones write, and that leave the pixels whole.
  bool is_harmless(int warning) {
    return warning == JWRN_JFIF_MAJOR || warning == JWRN_NOT_SEQUENTIAL ||
           (warning == JWRN_EXTRANEOUS_DATA && (is_in_header || is_padding()));
  }

  /// Whether the bytes that libjpeg skipped before a marker are padding. After real damage, the
  /// skipped bytes are compressed data, which has no runs of one value.
  bool is_padding() {
    // Webcams pad to a word boundary with arbitrary bytes.
    constexpr int64_t kLongestAlignment = 7;
    if constexpr (std::is_same_v<Info, jpeg_decompress_struct>) {
      const uint8_t* marker = info.src->next_input_byte;
      if (marker < start || marker >= end) return false;
      return errors_.msg_parm.i[0] <=
             filler_before_markers(std::exchange(start, marker), marker) + kLongestAlignment;
    }
    return false;
  }

  const char* failure_;
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

/// CMYK files store each ink inverted, so 255 lets all the light through.
void inks_to_light(const uint8_t* inks, uint8_t* pixels, int64_t count) {
  for (int64_t i = 0; i < count; ++i, inks += 4) {
    for (int c = 0; c < 3; ++c) *pixels++ = (inks[c] * inks[3] + 127) / 255;
  }
}

int orientation_in(jpeg_saved_marker_ptr marker) {
  std::string_view exif;
  std::string_view xmp;
  for (; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (exif.empty() && data.starts_with("Exif")) exif = data;
    if (data.starts_with("http://ns.adobe.com/xap/")) xmp = data;
  }
  return orientation_by_metadata(exif, xmp);
}

}  // namespace

Decoded decode_jpeg(std::span<const uint8_t> file) {
  JpegCodec<jpeg_decompress_struct> codec("the JPEG file is damaged or of a rare kind");
  jpeg_decompress_struct& info = codec.info;
  codec.guarded([&] {
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, file.data(), file.size());
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info, TRUE);
  });
  codec.is_in_header = false;
  codec.start = info.src->next_input_byte;
  codec.end = file.data() + file.size();
  check_picture_size(info.image_height, info.image_width);
  const bool has_inks = info.out_color_space == JCS_CMYK;
  if (!has_inks) info.out_color_space = JCS_RGB;
  const int64_t width = info.image_width;
  Decoded decoded{uninitialized(DataType::UInt8, {info.image_height, width, 3}),
                  orientation_in(info.marker_list)};
  std::vector<uint8_t> inks(has_inks ? width * 4 : 0);
  uint8_t* pixels = decoded.rgb.data<uint8_t>();
  codec.guarded([&] {
    jpeg_start_decompress(&info);
    for (; info.output_scanline < info.output_height; pixels += width * 3) {
      uint8_t* row = has_inks ? inks.data() : pixels;
      jpeg_read_scanlines(&info, &row, 1);
      if (has_inks) inks_to_light(row, pixels, width);
    }
    jpeg_finish_decompress(&info);
  });
  return decoded;
}

std::string encode_jpeg(const Tensor& rgb, std::string_view comment) {
  constexpr int kQuality = 92;
  struct Written {
    unsigned char* bytes = nullptr;
    unsigned long size = 0;
    ~Written() { std::free(bytes); }
  } written;
  JpegCodec<jpeg_compress_struct> codec("the picture cannot be written as JPEG");
  jpeg_compress_struct& info = codec.info;
  auto* row = const_cast<uint8_t*>(rgb.data<uint8_t>());
  codec.guarded([&] {
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &written.bytes, &written.size);
    info.image_height = rgb.shape()[0];
    info.image_width = rgb.shape()[1];
    info.input_components = 3;
    info.in_color_space = JCS_RGB;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, kQuality, TRUE);
    jpeg_start_compress(&info, TRUE);
    if (!comment.empty()) {
      jpeg_write_marker(&info, JPEG_COM, reinterpret_cast<const JOCTET*>(comment.data()),
                        comment.size());
    }
    for (; info.next_scanline < info.image_height; row += rgb.shape()[1] * 3) {
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
  });
  return {reinterpret_cast<const char*>(written.bytes), written.size};
}

}  // namespace ferrule::image
