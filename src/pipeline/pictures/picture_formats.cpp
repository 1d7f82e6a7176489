#include "pipeline/pictures/picture_formats.h"

#include "formats/images/files.h"
#include "pipeline/sources/addresses.h"
#include "pipeline/sources/file_peek.h"

namespace ferrule::stream {
namespace {

using namespace std::string_view_literals;

constexpr size_t kTellingBytes = 32;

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
    ".nut .y4m .yuv .ivf .h264 .264 .h265 .265 .hevc .mjpeg .mjpg .m3u8 .mpd ";

bool is_among(const std::string& word, std::string_view list) {
  return !word.empty() && list.find(word + " ") != std::string_view::npos;
}

bool has_at(std::string_view start, size_t at, std::string_view signature) {
  return at <= start.size() && start.substr(at).starts_with(signature);
}

/// Looks for the acTL chunk, which a colour profile or text of any length may precede.
bool is_animated_png(FilePeek& file) {
  if (file.text(1, 3) != "PNG") return false;
  for (uint64_t at = 8; at < file.size(); at += 12 + file.big_endian(at, 4)) {
    const std::string type = file.text(at + 4, 4);
    if (type == "acTL" || type == "IDAT") return type == "acTL";
  }
  return false;
}

PictureFormat format_by_signature(FilePeek& file, std::string_view start) {
  if (image::is_picture({reinterpret_cast<const uint8_t*>(start.data()), start.size()})) {
    return is_animated_png(file) ? PictureFormat::Animation : PictureFormat::JpegOrPng;
  }
  if (has_at(start, 0, "GIF87a") || has_at(start, 0, "GIF89a")) return PictureFormat::Animation;
  // The size of a BMP's DIB header is below 256, so its upper three bytes are zero.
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

}  // namespace

PictureFormat picture_format(const std::string& path) {
  FilePeek file(path);
  const std::string start = file.text(0, kTellingBytes);
  const std::string extension = extension_of(path);
  // Motion JPEG starts as its first frame does.
  if (start.empty() || extension == ".mjpeg" || extension == ".mjpg") return PictureFormat::None;
  const PictureFormat format = format_by_signature(file, start);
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

}  // namespace ferrule::stream
