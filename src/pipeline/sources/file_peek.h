#pragma once

#include <cstdint>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>

namespace ferrule::stream {

/// Reads small pieces of a file at any offset. Anything but a regular file counts as empty and is
/// not opened, since reading a pipe would consume its bytes.
class FilePeek {
 public:
  using Read = std::function<std::string(uint64_t at, size_t count)>;

  explicit FilePeek(const std::string& path);
  /// For bytes that are kept elsewhere. `read` implements text().
  FilePeek(uint64_t size, Read read) : read_(std::move(read)), size_(size) {}

  /// The bytes must outlive the result.
  static FilePeek of_bytes(std::string_view bytes);

  uint64_t size() const { return size_; }
  /// Returns fewer bytes at the end of the file.
  std::string text(uint64_t at, size_t count);
  /// An unsigned number of up to eight bytes; 0 unless they are all there.
  uint64_t big_endian(uint64_t at, size_t count);
  uint64_t little_endian(uint64_t at, size_t count);
  /// Whether only zeros follow. Recorders and memory-card readers pad files to a round size.
  bool is_padding_at(uint64_t at);

 private:
  std::ifstream file_;
  Read read_;
  uint64_t size_ = 0;
};

}  // namespace ferrule::stream
