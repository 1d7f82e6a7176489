// Reading and writing whole files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <optional>
#include "base/function_ref.h"
#include "base/os/file.h"

namespace ferrule {

/// Read-only bytes, with the owner that keeps them alive. Copies share the bytes.
struct Bytes {
  std::span<const std::byte> span;
  /// Null for bytes that are only borrowed.
  std::shared_ptr<const void> owner;

  /// A copy, aligned to kAlignment.
  static Bytes copy_of(std::span<const std::byte> bytes);
  /// Takes ownership of the string.
  static Bytes from(std::string text);
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::byte*>(text.data()), text.size()};
}

/// Receives the pieces of a byte stream, in order.
using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// The folder part of a path: "." if it has none.
std::string folder_of(std::string_view path);
/// The rest of it.
std::string_view file_name_of(std::string_view path);

/// Makes a folder and any missing parents.
void make_folder(const std::string& path);

/// Throws a File error, naming the path, unless a file could be written there. Writes nothing.
void check_writable(const std::string& path);

/// Writes a file so that it appears whole or not at all. The old file stays until commit(), and
/// anyone who has mapped it keeps the old content. Uncommitted data is discarded. A symbolic link
/// is followed, and a device or pipe is written directly. Errors are of kind File and name the
/// path.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);

  void write(std::span<const std::byte> bytes);
  /// The number of bytes written so far.
  uint64_t size() const { return size_; }
  /// Brings the content to the disk, after which a full disk cannot make commit() fail.
  void flush();
  /// Flushes the content and puts it at the path.
  void commit();

 private:
  void write_buffer();

  std::string path_;
  /// Always set once the constructor has returned.
  std::optional<os::ReplacementFile> replacement_;
  uint64_t size_ = 0;
  std::string buffer_;
};

/// Writes `bytes` through an AtomicFile.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace ferrule
