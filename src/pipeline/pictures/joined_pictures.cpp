#include "pipeline/pictures/joined_pictures.h"

#include "base/check.h"
#include "base/read_only_file.h"
#include "pipeline/sources/file_peek.h"
#include "pipeline/video/truncation.h"

namespace ferrule::stream {
namespace {

/// Cameras append previews, depth maps and gain maps to a photograph, which must not count as
/// further frames. Those extras are listed in the photograph's MPF or XMP block, or lack the EXIF
/// block that the photograph has.
bool is_motion_jpeg(std::string_view file) {
  using namespace std::string_view_literals;
  const auto has = [](std::string_view bytes, std::string_view mark) {
    return bytes.find(mark) != std::string_view::npos;
  };
  const auto has_exif = [&](size_t at) {
    constexpr size_t kFurthest = 64;
    return has(file.substr(at, kFurthest), "Exif\0\0"sv);
  };
  const size_t joint = file.find("\xFF\xD9\xFF\xD8\xFF");
  if (joint == std::string_view::npos) return false;
  const std::string_view first = file.substr(0, joint);
  // The last two are namespaces of XMP.
  for (const std::string_view mark : {"MPF\0"sv, "ns.google.com/photos"sv, "ns.xiaomi.com"sv}) {
    if (has(first, mark)) return false;
  }
  return !has_exif(0) || has_exif(joint);
}

}  // namespace

void refuse_joined_pictures(const std::string& path) {
  FilePeek file(path);
  const std::string start = file.text(0, 4);
  if (start.starts_with("\xFF\xD8")) {
    require(!is_motion_jpeg(as_text(read_file(path).span)),
            "{}: it holds several pictures. To read them as video, give it the extension .mjpeg",
            path);
    return;
  }
  bool is_joined = false;
  if (start == "\x89PNG") {
    is_joined = ending_of(file).next_file > 0;
  } else if (start == "RIFF") {
    is_joined = file.text(8 + file.little_endian(4, 4), 4) == start;
  } else if (start.starts_with("BM")) {
    const uint64_t size = file.little_endian(2, 4);
    is_joined =
        size > 0 && file.text(size, 2) == "BM" && file.text(size + 14, 4) == file.text(14, 4);
  }
  require(!is_joined, "{}: it holds several pictures. Give each a file of its own", path);
}

}  // namespace ferrule::stream
