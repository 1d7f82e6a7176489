#include "pipeline/sources/file_peek.h"

#include <algorithm>

#include "base/os/folders.h"
#include "formats/images/byte_order.h"

namespace ferrule::stream {

FilePeek::FilePeek(const std::string& path) {
  const std::optional<os::FileStatus> status = os::regular_file_status(path);
  if (!status) return;
  size_ = status->version.size;
  file_.open(os::path_for_streams(path), std::ios::binary);
}

FilePeek FilePeek::of_bytes(std::string_view bytes) {
  return {bytes.size(), [bytes](uint64_t at, size_t count) {
            return std::string(bytes.substr(std::min<uint64_t>(at, bytes.size()), count));
          }};
}

std::string FilePeek::text(uint64_t at, size_t count) {
  if (read_) return read_(at, count);
  if (at >= size_) return {};
  std::string bytes(std::min<uint64_t>(count, size_ - at), '\0');
  file_.clear();
  file_.seekg(static_cast<std::streamoff>(at)).read(bytes.data(), std::ssize(bytes));
  bytes.resize(file_.gcount());
  return bytes;
}

uint64_t FilePeek::big_endian(uint64_t at, size_t count) {
  return image::number_at(text(at, count), 0, count, std::endian::big);
}

uint64_t FilePeek::little_endian(uint64_t at, size_t count) {
  return image::number_at(text(at, count), 0, count, std::endian::little);
}

bool FilePeek::is_padding_at(uint64_t at) {
  constexpr size_t kLongestHeader = 256;
  return text(at, kLongestHeader).find_first_not_of('\0') == std::string::npos;
}

}  // namespace ferrule::stream
