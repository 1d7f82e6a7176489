// Open files and pipes.
//
// The headers of base/os declare every call that Ferrule makes to the operating system, in portable
// types. Each system implements them in a subfolder. Paths are in UTF-8.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/function_ref.h"

namespace ferrule::os {

enum class FileType : uint8_t { Regular, Folder, Pipe, Device };

/// The same for every path and link that leads to one file.
using FileId = std::array<uint64_t, 2>;

/// Changes whenever the file is written to.
struct FileVersion {
  uint64_t size = 0;
  /// The modification time, since 1970.
  int64_t seconds = 0;
  int64_t nanoseconds = 0;

  bool operator==(const FileVersion&) const = default;
};

struct FileStatus {
  FileType type;
  FileId id;
  FileVersion version;

  bool operator==(const FileStatus&) const = default;
};

/// Follows symbolic links. Empty if the path leads nowhere.
std::optional<FileStatus> status_of(const std::string& path);

/// Empty unless the path leads to a regular file.
inline std::optional<FileStatus> regular_file_status(const std::string& path) {
  const std::optional<FileStatus> status = status_of(path);
  return status && status->type == FileType::Regular ? status : std::nullopt;
}

/// An open file, pipe or device, which programs that this process starts do not inherit. Failures
/// throw std::system_error, so that the caller can word the message.
class File {
 public:
  /// Returns at once, even for a named pipe that has no writer.
  static File open(const std::string& path);
  /// The same, but waits until a named pipe has a writer.
  static File open_and_wait(const std::string& path);
  /// Opens for writing. An existing file is emptied.
  static File create(const std::string& path);
  /// These are duplicates: closing one leaves the process's own stream open.
  static File standard_input();
  static File standard_output();

  File() = default;
  File(File&& other) noexcept : handle_(std::exchange(other.handle_, kClosed)) {}
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~File();

  bool is_open() const { return handle_ != kClosed; }
  FileStatus status() const;

  /// Waits for at least one byte, and returns how many were read: 0 at the end.
  size_t read(std::span<std::byte> buffer) const;
  /// The same, but empty if nothing arrives in time.
  std::optional<size_t> read_within(std::span<std::byte> buffer, int milliseconds) const;
  /// Fills the buffer, unless the file ends first. Thread-safe; not for pipes.
  size_t read_at(uint64_t offset, std::span<std::byte> buffer) const;
  /// Maps the first `size` bytes read-only. Null for a pipe, and on file systems without mapping.
  /// Throws only if memory runs out.
  std::shared_ptr<const void> map(size_t size) const;

  /// Writes all the bytes, without buffering.
  void write(std::span<const std::byte> bytes) const;
  /// Does nothing if the file cannot be truncated.
  void try_truncate(uint64_t size) const;
  /// Unlike the destructor, reports a write error that the system had deferred.
  void close();

 private:
  friend class ReplacementFile;
  static constexpr intptr_t kClosed = -1;

  explicit File(intptr_t handle) : handle_(handle) {}

  intptr_t handle_ = kClosed;
};

/// A temporary file that replaces the file at a path atomically, and takes over its permissions. A
/// symbolic link is followed, and a device or pipe is written directly. Failures throw
/// std::system_error.
class ReplacementFile {
 public:
  explicit ReplacementFile(const std::string& path);
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~ReplacementFile();

  const File& file() const { return file_; }
  /// Brings the content to the disk, after which a full disk cannot make commit() fail.
  void sync();
  /// Closes the file and moves it to the path. Call sync() first.
  void commit();

 private:
  /// For POSIX. If the temporary file has no name yet, tries unused names until `create` succeeds
  /// with one.
  void name_temporary(FunctionRef<bool(const char*)> create);

  std::string target_;     ///< The path with its symbolic links resolved.
  std::string temporary_;  ///< Empty while there is no named file to remove.
  bool is_direct_ = false;
  [[maybe_unused]] bool is_removed_on_close_ = false;  ///< For Windows.
  File file_;
};

}  // namespace ferrule::os
