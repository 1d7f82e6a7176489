#pragma once

#include <cstdint>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>

namespace ferrule::stream {

/// Reads a few bytes here and there in a file. What is no regular file counts as empty and is not
/// opened, since bytes that are read from a pipe are gone.
class FilePeek {
 public:
  using Read = std::function<std::string(uint64_t at, size_t count)>;

  explicit FilePeek(const std::string& path);
  /// For bytes that are kept elsewhere. `read` answers for text().
  FilePeek(uint64_t size, Read read) : read_(std::move(read)), size_(size) {}

  /// The bytes outlive the result.
  static FilePeek of_bytes(std::string_view bytes);

  uint64_t size() const { return size_; }
  /// Shorter at the end of the file.
  std::string text(uint64_t at, size_t count);
  /// An unsigned number of up to eight bytes; 0 unless they are all there.
  uint64_t big_endian(uint64_t at, size_t count);
  uint64_t little_endian(uint64_t at, size_t count);
  /// Whether only zeros follow, with which recorders and card readers fill a file up to a round
  /// size.
  bool is_padding_at(uint64_t at);

 private:
  std::ifstream file_;
  Read read_;
  uint64_t size_ = 0;
};

}  // namespace ferrule::stream
