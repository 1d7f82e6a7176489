#include "pipeline/drawn_mark.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <fstream>

#include "base/check.h"
#include "pipeline/file_peek.h"

namespace ferrule::stream {
namespace {

constexpr const char* kDrawnAttribute = "user.ferrule.drawn";

/// Attributes stay when another file is copied over this one, so they say which version they mean.
std::string version_of_file(const std::string& path) {
  struct stat status = {};
  stat(path.c_str(), &status);
  return fmt::format("{} {}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string four_bytes(uint64_t number, bool is_big_endian) {
  std::string bytes;
  for (int i = 0; i < 4; ++i) bytes += static_cast<char>(number >> 8 * i);
  if (is_big_endian) std::ranges::reverse(bytes);
  return bytes;
}

void write_into(const std::string& path, uint64_t at, const std::string& bytes) {
  std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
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
  const std::string version = version_of_file(path);
  std::string marked(version.size(), '\0');
  getxattr(path.c_str(), kDrawnAttribute, marked.data(), marked.size());
  return marked == version;
}

void ensure_drawn_mark(const std::string& path) {
  if (has_drawn_mark(path)) return;
  FilePeek file(path);
  const std::string mark(kDrawnMark);
  // Readers of WebP and AVIF pass over a chunk or box that they have no use for.
  if (file.text(8, 4) == "WEBP") {
    write_into(path, file.size(), "note" + four_bytes(mark.size(), false) + mark);
    write_into(path, 4, four_bytes(file.size() + mark.size(), false));
  } else if (file.text(4, 4) == "ftyp") {
    write_into(path, file.size(), four_bytes(8 + mark.size(), true) + "free" + mark);
  } else {
    const std::string version = version_of_file(path);
    setxattr(path.c_str(), kDrawnAttribute, version.data(), version.size(), 0);
  }
}

}  // namespace ferrule::stream
