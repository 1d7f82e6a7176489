// Reading files, by default into a private copy that later changes to the file cannot affect.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/files.h"
#include "base/os/file.h"

namespace ferrule {

/// An open file or pipe. It keeps reading the same file if the path is removed or replaced. Errors
/// are of kind File or Limit, and name the path. Thread-safe, unless it is a pipe.
class ReadOnlyFile {
 public:
  explicit ReadOnlyFile(std::string path);

  bool is_pipe() const { return status_.type == os::FileType::Pipe; }
  /// The size that it had when it was opened.
  uint64_t size() const { return status_.version.size; }
  /// Whether it has been written to since it was opened.
  bool has_changed() const;

  /// Fills `buffer` from `offset` on. Returns how many bytes there were, which is fewer only at the
  /// end of the file. Not for pipes.
  size_t read_at(uint64_t offset, std::span<std::byte> buffer) const;
  /// A copy of the content, aligned to kAlignment. Throws if it is empty or changes meanwhile.
  Bytes read_all() const;
  /// The content, memory-mapped so that only the pages in use are read; a pipe is read whole.
  /// Overwriting the file changes the bytes, and truncating it kills the process, so use read_all()
  /// unless the user has asked for a mapping.
  Bytes map() const;

 private:
  std::string path_;
  os::File file_;
  /// As it was when the file was opened.
  os::FileStatus status_{};
};

/// A copy of the content of a file or pipe, aligned to kAlignment. Throws a File error, naming the
/// path, if the file is missing, a folder, unreadable or empty, or changes while it is read.
Bytes read_file(const std::string& path);

/// Throws the File error for a file that another program wrote to while it was being read.
[[noreturn]] void changed_while_read(const std::string& path);

}  // namespace ferrule
