#include "pipeline/pictures/picture_file.h"

#include "base/check.h"
#include "base/read_only_file.h"
#include "ferrule/stream.h"
#include "formats/images/byte_order.h"
#include "formats/images/codecs.h"
#include "pipeline/pictures/joined_pictures.h"
#include "pipeline/pictures/tiff.h"
#include "pipeline/sources/file_peek.h"
#include "pipeline/video/video.h"

namespace ferrule::stream {
namespace {

int webp_orientation(FilePeek file) {
  std::string exif;
  std::string xmp;
  for (uint64_t at = 12; at < file.size();) {
    const std::string type = file.text(at, 4);
    const uint64_t size = file.little_endian(at + 4, 4);
    if (type == "EXIF") exif = file.text(at + 8, size);
    if (type == "XMP ") xmp = file.text(at + 8, size);
    at += 8 + size + size % 2;
  }
  return image::orientation_by_metadata(exif, xmp);
}

/// The content of the first box of this type among the boxes in `boxes`, less `skipped` bytes.
std::string_view heif_box(std::string_view boxes, std::string_view type, size_t skipped = 0) {
  while (boxes.size() >= 8) {
    const size_t size = image::number_at(boxes, 0, 4, std::endian::big);
    if (size < 8 || size > boxes.size()) break;
    if (boxes.substr(4, 4) == type)
      return boxes.substr(0, size).substr(std::min(size, 8 + skipped));
    boxes.remove_prefix(size);
  }
  return {};
}

/// Also throws for pictures of which FFmpeg would silently decode only a part.
int heif_orientation(std::string_view file) {
  const std::string_view meta = heif_box(file, "meta", 4);
  const std::string_view properties = heif_box(heif_box(meta, "iprp"), "ipco");
  if (heif_box(meta, "iinf").find("grid") != std::string_view::npos ||
      heif_box(properties, "auxC").find("alpha") != std::string_view::npos) {
    fail(ErrorKind::Unsupported,
         "an AVIF or HEIC picture with tiles or transparency cannot be read. Convert it to JPEG or "
         "PNG");
  }
  // Indexed by quarter turns anticlockwise, and then by mirroring: none, vertical or horizontal.
  constexpr int kOrientations[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
  const std::string_view turns = heif_box(properties, "irot");
  const std::string_view mirror = heif_box(properties, "imir");
  return kOrientations[turns.empty() ? 0 : turns[0] & 3][mirror.empty() ? 0 : 1 + (mirror[0] & 1)];
}

Picture only_frame_of(const std::string& path) {
  const std::unique_ptr<VideoReader> reader =
      open_video(path, SourceKind::Picture, 1, [] { return false; });
  const std::optional<VideoReader::Timed> first = reader->read();
  require(!first || !reader->read(), "it holds several pictures. Give each a file of its own");
  require(first && reader->damage.empty(), "it is damaged, or of a kind that FFmpeg cannot decode");
  return first->picture;
}

}  // namespace

PictureFile::PictureFile(std::string path)
    : path_(std::move(path)), format_(picture_format(path_)) {
  if (format_ == PictureFormat::Tiff) directories_ = tiff_directories(path_);
}

Picture PictureFile::read(size_t page) {
  if (page == 0 && format_ != PictureFormat::Raw) refuse_joined_pictures(path_);
  const bool needs_no_ffmpeg = format_ == PictureFormat::None ||
                               format_ == PictureFormat::JpegOrPng ||
                               FilePeek(path_).text(1, 3) == "PNG";
  if (needs_no_ffmpeg) return read_picture(path_);
  try {
    return read_through_ffmpeg(page);
  } catch (const Error& error) {
    rethrow_with_context(error, path_);
  }
}

Picture PictureFile::read_through_ffmpeg(size_t page) {
  if (format_ == PictureFormat::Raw) {
    fail(ErrorKind::Unsupported, "a camera's raw file cannot be read. Convert it to JPEG or PNG");
  }
  if (format_ == PictureFormat::Other || format_ == PictureFormat::Animation) {
    return only_frame_of(path_);
  }
  if (content_.empty()) {
    content_ = as_text(read_file(path_).span);
    require(format_ != PictureFormat::Tiff || !has_joined_tiff(content_),
            "it holds several pictures. Give each a file of its own");
    content_.append(kDecoderPadding, '\0');
  }
  if (format_ == PictureFormat::Tiff) return decode_tiff_page(content_, directories_[page]);
  if (format_ == PictureFormat::Bmp) {
    // The fourth byte of a pixel means nothing, unless the header has masks that say so.
    constexpr size_t kCompressionField = 30;
    const bool has_masks = content_[kCompressionField] == 3;
    return decode_picture(content_, "bmp", has_masks ? Alpha::Straight : Alpha::None);
  }
  const bool is_webp = format_ == PictureFormat::Webp;
  const int orientation = is_webp ? webp_orientation(FilePeek(path_)) : heif_orientation(content_);
  Picture picture =
      is_webp ? decode_picture(content_, "webp", Alpha::Straight) : only_frame_of(path_);
  picture.orientation = orientation;
  return picture;
}

Picture read_any_picture(const std::string& path) {
  const std::string file = local_path(path);
  if (const std::string shown = public_name(file); is_address(file) || shown != file) {
    fail(ErrorKind::File,
         "cannot read {}: there is no such file. If that is an address, download the picture first",
         shown);
  }
  return PictureFile(file).read(0);
}

}  // namespace ferrule::stream
