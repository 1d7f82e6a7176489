#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/file_errors.h"
#include "base/memory.h"

namespace ferrule {
namespace {

constexpr size_t kFileBuffer = size_t{1} << 16;
constexpr const char* kOpenFiles = "/proc/self/fd";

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
  // The target's name shows whose leftover it is, if the process is killed. A long one is left
  // out, as a name may have only 255 bytes.
  constexpr size_t kLongestName = 220;
  const std::string own = target_.substr(target_.rfind('/') + 1);
  while (temporary_.empty()) {
    std::string name = fmt::format("{}/.ferrule-{}-{}-{}.tmp", folder_of(target_), getpid(),
                                   counter++, own.size() <= kLongestName ? own : "");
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
