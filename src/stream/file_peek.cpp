#include "stream/file_peek.h"

#include <algorithm>
#include <filesystem>

namespace ferrule::stream {
namespace {

uint64_t big_endian_value(const std::string& bytes, size_t count) {
  uint64_t value = 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return bytes.size() == count ? value : 0;
}

}  // namespace

FilePeek::FilePeek(const std::string& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return;
  size_ = size;
  file_.open(path, std::ios::binary);
}

std::string FilePeek::text(uint64_t at, size_t count) {
  if (at >= size_) return {};
  std::string bytes(std::min<uint64_t>(count, size_ - at), '\0');
  file_.clear();
  file_.seekg(static_cast<std::streamoff>(at)).read(bytes.data(), std::ssize(bytes));
  bytes.resize(file_.gcount());
  return bytes;
}

uint64_t FilePeek::big_endian(uint64_t at, size_t count) {
  return big_endian_value(text(at, count), count);
}

uint64_t FilePeek::little_endian(uint64_t at, size_t count) {
  std::string bytes = text(at, count);
  std::ranges::reverse(bytes);
  return big_endian_value(bytes, count);
}

}  // namespace ferrule::stream
