#include "base/read_only_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/file_errors.h"
#include "base/limits.h"
#include "base/memory.h"

namespace ferrule {
namespace {

Bytes read_to_end(int descriptor, const std::string& path) {
  constexpr size_t kFirstCapacity = size_t{1} << 16;
  fcntl(descriptor, F_SETFL, 0);
  // Through allocate(), so that a pipe without an end meets the memory limit.
  std::shared_ptr<void> memory;
  size_t capacity = 0;
  size_t size = 0;
  while (true) {
    if (size == capacity) {
      try {
        const auto full =
            std::exchange(memory, allocate(capacity += std::max(size, kFirstCapacity)));
        if (size > 0) std::memcpy(memory.get(), full.get(), size);
      } catch (const Error& error) {
        rethrow_with_context(error, path);
      }
    }
    auto* const start = static_cast<std::byte*>(memory.get());
    const ssize_t count = read(descriptor, start + size, capacity - size);
    if (count == 0 && size == 0) {
      fail(ErrorKind::File, "cannot read \"{}\": the file is empty", path);
    }
    if (count == 0) return {{start, size}, memory};
    if (count < 0 && errno != EINTR) cannot_read(path, errno);
    if (count > 0) size += count;
  }
}

std::array<int64_t, 2> modification_time(const struct stat& status) {
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

ReadOnlyFile::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

ReadOnlyFile::ReadOnlyFile(std::string path) : path_(std::move(path)) {
  check_path(path_);
  // Without O_NONBLOCK, opening a pipe that nobody writes would wait for ever.
  descriptor_.number = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status) != 0) cannot_read(path_, errno);
  if (S_ISDIR(status.st_mode)) cannot_read(path_, EISDIR);
  is_pipe_ = S_ISFIFO(status.st_mode);
  if (!S_ISREG(status.st_mode) && !is_pipe_) {
    fail(ErrorKind::File, "cannot read \"{}\": it is a device, not a file", path_);
  }
  size_ = status.st_size;
  modified_ = modification_time(status);
  try {
    limits::check_size(size_, limits::kFileBytes, "any file");
  } catch (const Error& error) {
    rethrow_with_context(error, path_);
  }
}

bool ReadOnlyFile::has_changed() const {
  struct stat status = {};
  if (fstat(descriptor_.number, &status) != 0) cannot_read(path_, errno);
  return std::cmp_not_equal(status.st_size, size_) || modification_time(status) != modified_;
}

size_t ReadOnlyFile::read_at(uint64_t offset, std::span<std::byte> buffer) const {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = pread(descriptor_.number, buffer.data() + done, buffer.size() - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) cannot_read(path_, errno);
    if (count > 0) done += count;
  }
  return done;
}

Bytes ReadOnlyFile::read_all() const {
  // Files that are made as they are read, as in /proc, claim to be empty.
  if (is_pipe_ || size_ == 0) return read_to_end(descriptor_.number, path_);
  std::shared_ptr<void> memory;
  try {
    memory = allocate(size_);
  } catch (const Error& error) {
    rethrow_with_context(error, path_);
  }
  const std::span buffer(static_cast<std::byte*>(memory.get()), static_cast<size_t>(size_));
  if (read_at(0, buffer) != size_ || has_changed()) changed_while_read(path_);
  return {buffer, std::move(memory)};
}

Bytes ReadOnlyFile::map() const {
  const auto size = static_cast<size_t>(size_);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_.number, 0);
  if (start != MAP_FAILED) {
    return {{static_cast<const std::byte*>(start), size},
            std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
  }
  if (errno == ENOMEM) {
    fail(ErrorKind::Limit, "out of memory: could not map the {} bytes of \"{}\"", size, path_);
  }
  // Pipes, and the files of some file systems, cannot be mapped.
  return read_all();
}

Bytes read_file(const std::string& path) { return ReadOnlyFile(path).read_all(); }

void changed_while_read(const std::string& path) {
  fail(ErrorKind::File,
       "cannot read \"{}\": it changed while it was being read. Try again when it has been written",
       path);
}

}  // namespace ferrule
