#include "stream/file_kinds.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "image/files.h"
#include "stream/addresses.h"
#include "stream/file_peek.h"

namespace ferrule::stream {
namespace {

using namespace std::string_view_literals;

constexpr size_t kTellingBytes = 4096;

// Each extension has a space after it.
constexpr std::string_view kSignedExtensions =
    ".jpg .jpeg .jpe .jfif .jfi .jif .pjpeg .pjp .mpo .png .apng .gif .bmp .dib .webp .tif .tiff "
    ".avif .heic .heif .hif ";
constexpr std::string_view kRareExtensions =
    ".pbm .pgm .ppm .pnm .pam .pfm .jp2 .j2k .j2c .jpf .jpx .jxl .jls .jxr .tga .pcx .psd .qoi "
    ".sgi .ras .dds .dpx .exr .hdr .xbm .xpm .xwd .ico .svg .dcm ";
constexpr std::string_view kRawExtensions =
    ".dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .orf .rw2 .raf .pef .srw .3fr .iiq ";
constexpr std::string_view kVideoExtensions =
    ".mp4 .m4v .mov .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .vob .flv .wmv .asf .ogv .3gp .mxf "
    ".nut .y4m .yuv .ivf .h264 .264 .h265 .265 .hevc .mjpeg .mjpg .m3u8 ";

bool is_among(const std::string& word, std::string_view list) {
  return !word.empty() && list.find(word + " ") != std::string_view::npos;
}

bool has_at(std::string_view start, size_t at, std::string_view signature) {
  return at <= start.size() && start.substr(at).starts_with(signature);
}

PictureFormat format_by_signature(std::string_view start) {
  if (image::is_picture({reinterpret_cast<const uint8_t*>(start.data()), start.size()})) {
    const bool is_animated =
        has_at(start, 1, "PNG") && start.find("\0\0\0\10acTL"sv) < start.find("IDAT");
    return is_animated ? PictureFormat::Animation : PictureFormat::JpegOrPng;
  }
  if (has_at(start, 0, "GIF87a") || has_at(start, 0, "GIF89a")) return PictureFormat::Animation;
  // The size of its second header is below 256.
  if (has_at(start, 0, "BM") && has_at(start, 15, "\0\0\0"sv)) return PictureFormat::Bmp;
  if (has_at(start, 0, "RIFF") && has_at(start, 8, "WEBP")) return PictureFormat::Webp;
  if (has_at(start, 0, "II*\0"sv) || has_at(start, 0, "MM\0*"sv)) return PictureFormat::Tiff;
  for (const std::string_view brand : {"ftypavif", "ftypheic", "ftypheix", "ftypmif1"}) {
    if (has_at(start, 4, brand)) return PictureFormat::Heif;
  }
  if (has_at(start, 4, "ftypavis")) return PictureFormat::Animation;
  // JPEG 2000, JPEG XL and BigTIFF.
  const bool is_other = has_at(start, 4, "jP  \r\n") || has_at(start, 4, "JXL \r\n") ||
                        has_at(start, 0, "II+\0"sv) || has_at(start, 0, "MM\0+"sv);
  return is_other ? PictureFormat::Other : PictureFormat::None;
}

bool is_plain_text(std::string_view start) {
  return std::ranges::none_of(
      start, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; });
}

/// An engine, an ONNX model, which starts with its small IR version, or a Paddle.js model.
bool is_model(std::string_view start) {
  if (start.starts_with("\211Ferrule")) return true;
  if (start.size() > 2 && start[0] == '\10' && start[1] > 0 && start[1] < 64) return true;
  return start.starts_with('{') &&
         std::ranges::any_of(std::array{R"("ops")", R"("vars")", R"("chunkNum")"},
                             [&](const char* key) { return start.find(key) != start.npos; });
}

/// What the file is, for a message; empty if this output may replace it.
std::string_view obstacle_at(const std::string& path, OutputKind output) {
  const std::string start = FilePeek(path).text(0, kTellingBytes);
  if (start.empty() || start.starts_with(R"({"source": )")) return "";
  if (is_model(start)) return "a model";
  if (const PictureFormat format = picture_format(path); format != PictureFormat::None) {
    return output == OutputKind::Picture && format == PictureFormat::JpegOrPng ? "" : "a picture";
  }
  if (output == OutputKind::Video) return "";
  if (is_video_extension(extension_of(path)) || start.starts_with("YUV4MPEG")) return "a video";
  // Weights, and many kinds of video, have no signature.
  return is_plain_text(start) ? "" : "a binary file, such as a video or a model's weights,";
}

}  // namespace

PictureFormat picture_format(const std::string& path) {
  const std::string start = FilePeek(path).text(0, kTellingBytes);
  const std::string extension = extension_of(path);
  // Motion JPEG starts as its first frame does.
  if (start.empty() || extension == ".mjpeg" || extension == ".mjpg") return PictureFormat::None;
  const PictureFormat format = format_by_signature(start);
  if (format != PictureFormat::JpegOrPng && is_among(extension, kRawExtensions)) {
    return PictureFormat::Raw;
  }
  return format == PictureFormat::None && is_among(extension, kRareExtensions)
             ? PictureFormat::Other
             : format;
}

bool is_picture_extension(const std::string& extension) {
  return is_among(extension, kSignedExtensions) || is_among(extension, kRareExtensions) ||
         is_among(extension, kRawExtensions);
}

bool is_video_extension(const std::string& extension) {
  return is_among(extension, kVideoExtensions);
}

void refuse_other_kind(const std::string& path, OutputKind output) {
  const std::string_view obstacle = obstacle_at(path, output);
  require(obstacle.empty(),
          "{} is {} and would be written over. Choose another path for the results", path,
          obstacle);
}

}  // namespace ferrule::stream
