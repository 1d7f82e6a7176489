#include "stream/joined_pictures.h"

#include "base/check.h"
#include "base/read_only_file.h"
#include "stream/file_peek.h"
#include "stream/truncation.h"

namespace ferrule::stream {
namespace {

/// Cameras put previews, depth maps and gain maps after a photograph, and list them in its MPF or
/// XMP block. A few add one with only EXIF.
bool is_motion_jpeg(std::string_view file) {
  using namespace std::string_view_literals;
  constexpr std::string_view kJoint = "\xFF\xD9\xFF\xD8\xFF";
  const auto has = [&](std::string_view mark) { return file.find(mark) != std::string_view::npos; };
  const size_t joint = file.find(kJoint);
  if (joint == std::string_view::npos || has("MPF\0"sv) || has("/xap/1.0/\0"sv)) return false;
  return !has("Exif\0\0"sv) || file.find(kJoint, joint + 1) != std::string_view::npos;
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
