// Reading and writing whole files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace ferrule {

/// Read-only bytes, and what keeps them alive. Copies share them.
struct Bytes {
  std::span<const std::byte> span;
  /// Null for bytes that are only borrowed.
  std::shared_ptr<const void> owner;

  /// A copy, aligned to kAlignment.
  static Bytes copy_of(std::span<const std::byte> bytes);
  /// Takes the string over.
  static Bytes from(std::string text);
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::byte*>(text.data()), text.size()};
}

/// Takes the pieces of a stream, in order.
using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// The folder part of a path: "." if it has none.
std::string folder_of(std::string_view path);

/// Makes a folder and those above it, unless they are there.
void make_folder(const std::string& path);

/// Throws a File error, naming the path, unless a file could be written there. Touches nothing.
void check_writable(const std::string& path);

/// Writes a file so that it appears whole or not at all: whatever was at the path stays as it is
/// until commit(), and whoever has mapped it keeps the old content. A symbolic link is written
/// through, and a device or pipe is written directly. Errors are of kind File and name the path.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Discards what was not committed.
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// The number of bytes written so far.
  uint64_t size() const { return size_; }
  /// Brings the content to the disk, after which a full disk cannot make commit() fail.
  void flush();
  /// Flushes the content and puts it at the path.
  void commit();

 private:
  void write_through(std::span<const std::byte> bytes) const;
  /// Unless the file has a name, tries new ones until `create`, a system call, takes one.
  void name_temporary(FunctionRef<int(const char*)> create);

  std::string path_;
  std::string target_;     ///< The path with its symbolic links resolved.
  std::string temporary_;  ///< Empty while there is no such name to remove.
  bool is_direct_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  std::string buffer_;
};

/// Writes `bytes` through an AtomicFile.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace ferrule
