// Reading files into memory that later changes to them cannot reach.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/files.h"

namespace ferrule {

/// An open file or pipe. It stays the same file when its path is removed or given to another.
/// Errors are of kind File or Limit, and name the path. Thread-safe, unless it is a pipe.
class ReadOnlyFile {
 public:
  explicit ReadOnlyFile(std::string path);

  bool is_pipe() const { return is_pipe_; }
  /// The size that it had when it was opened.
  uint64_t size() const { return size_; }
  /// Whether it has been written to since it was opened.
  bool has_changed() const;

  /// Fills `buffer` from `offset` on. Returns how many bytes there were, which is fewer only at the
  /// end of the file. Not for pipes.
  size_t read_at(uint64_t offset, std::span<std::byte> buffer) const;
  /// A copy of the content, aligned to kAlignment. Throws if it is empty or changes meanwhile.
  Bytes read_all() const;
  /// The content, mapped so that only the pages in use are ever read; a pipe is read whole. Writing
  /// over the file changes the bytes, and cutting it short kills the process, so use read_all()
  /// unless the user has asked for a mapping.
  Bytes map() const;

 private:
  struct Descriptor {
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number = -1;
  };

  std::string path_;
  Descriptor descriptor_;
  bool is_pipe_ = false;
  uint64_t size_ = 0;
  /// In seconds and nanoseconds.
  std::array<int64_t, 2> modified_{};
};

/// A copy of the content of a file or pipe, aligned to kAlignment. Throws a File error, naming the
/// path, if the file is missing, a folder, unreadable or empty, or changes while it is read.
Bytes read_file(const std::string& path);

/// Throws the File error for a file that another program wrote to while it was being read.
[[noreturn]] void changed_while_read(const std::string& path);

}  // namespace ferrule
