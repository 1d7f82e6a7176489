// clang-format off: jpeglib.h uses FILE without declaring it, and jerror.h needs its settings.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <vector>

#include "base/check.h"
#include "base/function_ref.h"
#include "base/tensors.h"
#include "image/codecs.h"

namespace ferrule::image {
namespace {

class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = &escape_;
    errors_.error_exit = give_up;
    // The library only warns of a file that is cut off or corrupt, and makes up the missing pixels.
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && info->err->msg_code != JWRN_JFIF_MAJOR) give_up(info);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Tensor read(std::span<const uint8_t> file) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, file.data(), file.size());
      jpeg_read_header(&info_, TRUE);
    });
    check_picture_size(info_.image_height, info_.image_width);
    const bool has_inks = info_.out_color_space == JCS_CMYK;
    if (!has_inks) info_.out_color_space = JCS_RGB;
    const int64_t width = info_.image_width;
    Tensor picture = uninitialized(DataType::UInt8, {info_.image_height, width, 3});
    std::vector<uint8_t> inks(has_inks ? width * 4 : 0);
    uint8_t* pixels = picture.data<uint8_t>();
    guarded([&] {
      jpeg_start_decompress(&info_);
      for (; info_.output_scanline < info_.output_height; pixels += width * 3) {
        uint8_t* row = has_inks ? inks.data() : pixels;
        jpeg_read_scanlines(&info_, &row, 1);
        if (has_inks) inks_to_light(row, pixels, width);
      }
      jpeg_finish_decompress(&info_);
    });
    return picture;
  }

 private:
  [[noreturn]] static void give_up(j_common_ptr info) {
    std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
  }

  /// CMYK files store each ink inverted, so 255 lets all the light through.
  static void inks_to_light(const uint8_t* inks, uint8_t* pixels, int64_t count) {
    for (int64_t i = 0; i < count; ++i, inks += 4) {
      for (int c = 0; c < 3; ++c) *pixels++ = (inks[c] * inks[3] + 127) / 255;
    }
  }

  /// Turns the library's errors into ours. An exception cannot portably cross its frames, so this
  /// jumps out of `calls`, which must hold nothing that has a destructor.
  void guarded(FunctionRef<void()> calls) {
    if (setjmp(escape_) == 0) {
      calls();
      return;
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    fail("the JPEG file is damaged or of a rare kind: {}", message.data());
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

}  // namespace

Tensor decode_jpeg(std::span<const uint8_t> file) { return JpegReader().read(file); }

}  // namespace ferrule::image
