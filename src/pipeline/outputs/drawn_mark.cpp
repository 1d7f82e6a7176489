#include "pipeline/outputs/drawn_mark.h"

#include <algorithm>
#include <fstream>

#include "base/check.h"
#include "base/os/file.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "pipeline/sources/file_peek.h"

namespace ferrule::stream {
namespace {

constexpr const char* kDrawnAttribute = "user.ferrule.drawn";

/// An extended attribute survives when another file is copied over this one, so its value records
/// the size and modification time that it applies to.
std::string version_of_file(const std::string& path) {
  const os::FileVersion version = os::status_of(path).value_or(os::FileStatus()).version;
  return fmt::format("{} {}.{:09}", version.size, version.seconds, version.nanoseconds);
}

std::string four_bytes(uint64_t number, bool is_big_endian) {
  std::string bytes;
  for (int i = 0; i < 4; ++i) bytes += static_cast<char>(number >> 8 * i);
  if (is_big_endian) std::ranges::reverse(bytes);
  return bytes;
}

void write_into(const std::string& path, uint64_t at, const std::string& bytes) {
  std::fstream file(os::path_for_streams(path), std::ios::binary | std::ios::in | std::ios::out);
  file.seekp(static_cast<std::streamoff>(at)).write(bytes.data(), std::ssize(bytes)).flush();
  if (!file) fail(ErrorKind::File, "cannot write the end of {}", path);
}

}  // namespace

bool has_drawn_mark(const std::string& path) {
  constexpr uint64_t kEnd = 1 << 14;
  FilePeek file(path);
  std::string ends =
      file.text(0, kEnd) + file.text(file.size() - std::min(file.size(), kEnd), kEnd);
  // ASF has its text in UTF-16.
  std::erase(ends, '\0');
  if (ends.find(kDrawnMark) != std::string::npos) return true;
  return os::has_attribute(path, kDrawnAttribute, version_of_file(path));
}

void ensure_drawn_mark(const std::string& path) {
  if (has_drawn_mark(path)) return;
  FilePeek file(path);
  const std::string mark(kDrawnMark);
  // Readers of WebP and AVIF skip a chunk or box that they do not use.
  if (file.text(8, 4) == "WEBP") {
    write_into(path, file.size(), "note" + four_bytes(mark.size(), false) + mark);
    write_into(path, 4, four_bytes(file.size() + mark.size(), false));
  } else if (file.text(4, 4) == "ftyp") {
    write_into(path, file.size(), four_bytes(8 + mark.size(), true) + "free" + mark);
  } else {
    os::try_set_attribute(path, kDrawnAttribute, version_of_file(path));
  }
}

}  // namespace ferrule::stream
