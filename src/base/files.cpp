#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "base/memory.h"

namespace ferrule {
namespace {

constexpr size_t kFileBuffer = size_t{1} << 16;
constexpr const char* kOpenFiles = "/proc/self/fd";

std::string reason_for(int code) {
  switch (code) {
    case EISDIR:
      return "it is a folder, not a file";
    case EACCES:
      return "permission denied";
    case ENOSPC:
      return "the disk is full";
    default:
      return std::generic_category().message(code);
  }
}

[[noreturn]] void cannot_read(const std::string& path, int code) {
  std::string reason = reason_for(code);
  if (code == ENOENT) {
    struct stat status = {};
    reason = lstat(path.c_str(), &status) == 0 ? "it is a link to a file that does not exist"
                                               : "there is no such file";
  }
  fail(ErrorKind::File, "cannot read \"{}\": {}", path, reason);
}

[[noreturn]] void cannot_write(const std::string& path, int code) {
  fail(ErrorKind::File, "cannot write \"{}\": {}", path,
       code == ENOENT ? "its folder does not exist" : reason_for(code));
}

/// The system would take such a path to end early, and so name another file.
void check_path(const std::string& path) {
  if (path.empty()) fail(ErrorKind::File, "a file's path is empty");
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::File, "the path that begins \"{}\" holds a null character", path.c_str());
  }
}

struct OpenFile {
  explicit OpenFile(int opened) : descriptor(opened) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
  int descriptor;
};

Bytes read_to_end(int descriptor, const std::string& path) {
  fcntl(descriptor, F_SETFL, 0);
  // Through allocate(), so that a pipe without an end meets the memory limit.
  std::shared_ptr<void> memory;
  size_t capacity = 0;
  size_t size = 0;
  while (true) {
    if (size == capacity) {
      try {
        const auto full = std::exchange(memory, allocate(capacity += std::max(size, kFileBuffer)));
        if (size > 0) std::memcpy(memory.get(), full.get(), size);
      } catch (const Error& error) {
        rethrow_with_context(error, path);
      }
    }
    auto* const start = static_cast<std::byte*>(memory.get());
    const ssize_t count = read(descriptor, start + size, capacity - size);
    if (count == 0) return {{start, size}, memory};
    if (count < 0 && errno != EINTR) cannot_read(path, errno);
    if (count > 0) size += count;
  }
}

}  // namespace

Bytes Bytes::copy_of(std::span<const std::byte> bytes) {
  std::shared_ptr<void> memory = allocate(bytes.size());
  auto* start = static_cast<std::byte*>(memory.get());
  std::copy(bytes.begin(), bytes.end(), start);
  return {{start, bytes.size()}, std::move(memory)};
}

Bytes Bytes::from(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {bytes_of(*owner), owner};
}

Bytes map_file(const std::string& path) {
  check_path(path);
  // Without O_NONBLOCK, opening a pipe that nobody writes would wait for ever.
  const OpenFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) cannot_read(path, errno);
  if (S_ISDIR(status.st_mode)) cannot_read(path, EISDIR);
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    fail(ErrorKind::File, "cannot read \"{}\": it is a device, not a file", path);
  }
  try {
    limits::check_size(status.st_size, limits::kFileBytes, "any file");
  } catch (const Error& error) {
    rethrow_with_context(error, path);
  }
  const auto size = static_cast<size_t>(status.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (start != MAP_FAILED) {
    return {{static_cast<const std::byte*>(start), size},
            std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
  }
  if (errno == ENOMEM) {
    fail(ErrorKind::Limit, "out of memory: could not map the {} bytes of \"{}\"", size, path);
  }
  // Pipes, and the files of some file systems, cannot be mapped.
  Bytes bytes = read_to_end(file.descriptor, path);
  if (bytes.span.empty()) fail(ErrorKind::File, "cannot read \"{}\": the file is empty", path);
  return bytes;
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail(ErrorKind::File, "cannot make the folder {}: {}", path, error.message());
}

std::string folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

void check_writable(const std::string& path) {
  check_path(path);
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && S_ISDIR(old.st_mode)) cannot_write(path, EISDIR);
  if (access((exists ? path : folder_of(path)).c_str(), W_OK) != 0) cannot_write(path, errno);
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(path_) {
  check_path(path_);
  struct stat old = {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // Renaming over /dev/stdout or /dev/null would replace the device.
    is_direct_ = true;
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) cannot_write(path_, errno);
    return;
  }
  if (exists) {
    // A rename would get round the file's being read-only.
    if (access(path_.c_str(), W_OK) != 0) cannot_write(path_, errno);
    std::array<char, PATH_MAX> resolved{};
    if (realpath(path_.c_str(), resolved.data()) != nullptr) target_ = resolved.data();
  }
  // A file without a name goes with the process, however that ends. Not every file system has them.
  if (access(kOpenFiles, F_OK) == 0) {
    descriptor_ = open(folder_of(target_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    name_temporary([&](const char* name) {
      return descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    });
  }
  if (exists) fchmod(descriptor_, old.st_mode & 0777);
}

void AtomicFile::name_temporary(FunctionRef<int(const char*)> create) {
  static std::atomic<unsigned> counter{0};
  while (temporary_.empty()) {
    std::string name =
        fmt::format("{}/.ferrule-{}-{}.tmp", folder_of(target_), getpid(), counter++);
    if (create(name.c_str()) >= 0) {
      temporary_ = std::move(name);
    } else if (errno != EEXIST) {
      cannot_write(path_, errno);
    }
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write_through(std::span<const std::byte> bytes) const {
  constexpr size_t kLongestWrite = size_t{1} << 30;
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size(), kLongestWrite));
    if (count < 0 && errno != EINTR) cannot_write(path_, errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (buffer_.size() + bytes.size() > kFileBuffer) {
    write_through(bytes_of(buffer_));
    buffer_.clear();
  }
  if (bytes.size() > kFileBuffer) {
    write_through(bytes);
  } else {
    buffer_ += as_text(bytes);
  }
  size_ += bytes.size();
}

void AtomicFile::flush() {
  write_through(bytes_of(buffer_));
  buffer_.clear();
  if (is_direct_) return;
  // Some file systems cannot be synchronised, and say so with EINVAL.
  if (fsync(descriptor_) != 0 && errno != EINVAL) cannot_write(path_, errno);
  const std::string open_file = fmt::format("{}/{}", kOpenFiles, descriptor_);
  name_temporary([&](const char* name) {
    return linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
  });
}

void AtomicFile::commit() {
  flush();
  if (close(std::exchange(descriptor_, -1)) != 0) cannot_write(path_, errno);
  if (is_direct_) return;
  if (rename(temporary_.c_str(), target_.c_str()) != 0) cannot_write(path_, errno);
  temporary_.clear();
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace ferrule
