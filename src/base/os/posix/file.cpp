#include "base/os/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <tuple>

#include "base/files.h"
#include "base/os/paths.h"

namespace ferrule::os {
namespace {

constexpr const char* kOpenFiles = "/proc/self/fd";

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

int checked(int result) {
  if (result < 0) throw_errno();
  return result;
}

FileStatus portable_status(const struct stat& status) {
  const FileType type = S_ISREG(status.st_mode)    ? FileType::Regular
                        : S_ISDIR(status.st_mode)  ? FileType::Folder
                        : S_ISFIFO(status.st_mode) ? FileType::Pipe
                                                   : FileType::Device;
  return {type,
          {status.st_dev, status.st_ino},
          {static_cast<uint64_t>(status.st_size), status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

}  // namespace

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return portable_status(status);
}

File File::open(const std::string& path) {
  return File(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

File File::open_and_wait(const std::string& path) {
  return File(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
}

File File::create(const std::string& path) {
  return File(checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)));
}

File File::standard_input() { return File(checked(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))); }
File File::standard_output() { return File(checked(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0))); }

File::~File() {
  if (is_open()) ::close(handle_);
}

void File::close() { checked(::close(std::exchange(handle_, kClosed))); }

FileStatus File::status() const {
  struct stat status = {};
  checked(fstat(handle_, &status));
  return portable_status(status);
}

size_t File::read(std::span<std::byte> buffer) const {
  // Reading before polling lets a pipe without a writer end at once.
  const ssize_t count = ::read(handle_, buffer.data(), buffer.size());
  if (count >= 0) return count;
  if (errno != EAGAIN && errno != EINTR) throw_errno();
  constexpr int kNoTimeout = -1;
  while (true) {
    if (const std::optional<size_t> later = read_within(buffer, kNoTimeout)) return *later;
  }
}

std::optional<size_t> File::read_within(std::span<std::byte> buffer, int milliseconds) const {
  pollfd wanted{.fd = static_cast<int>(handle_), .events = POLLIN};
  if (poll(&wanted, 1, milliseconds) <= 0) return std::nullopt;
  const ssize_t count = ::read(handle_, buffer.data(), buffer.size());
  if (count >= 0) return count;
  if (errno != EAGAIN && errno != EINTR) throw_errno();
  return std::nullopt;
}

size_t File::read_at(uint64_t offset, std::span<std::byte> buffer) const {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = pread(handle_, buffer.data() + done, buffer.size() - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_errno();
    if (count > 0) done += count;
  }
  return done;
}

std::shared_ptr<const void> File::map(size_t size) const {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, handle_, 0);
  if (start != MAP_FAILED) return {start, [size](void* mapped) { munmap(mapped, size); }};
  if (errno == ENOMEM) throw_errno();
  return nullptr;
}

void File::write(std::span<const std::byte> bytes) const {
  constexpr size_t kLongestWrite = size_t{1} << 30;
  while (!bytes.empty()) {
    const ssize_t count = ::write(handle_, bytes.data(), std::min(bytes.size(), kLongestWrite));
    if (count < 0 && errno != EINTR) throw_errno();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void File::try_truncate(uint64_t size) const {
  std::ignore = ftruncate(handle_, static_cast<off_t>(size));
}

ReplacementFile::ReplacementFile(const std::string& path) : target_(path) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // Renaming over /dev/stdout or /dev/null would replace the device.
    is_direct_ = true;
    file_.handle_ = checked(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return;
  }
  if (exists) {
    // A rename would replace even a read-only file, so check the permission first.
    checked(access(path.c_str(), W_OK));
    std::error_code error;
    if (std::string resolved = real_path(path, error); !error) target_ = std::move(resolved);
  }
  // An unnamed file leaves nothing behind if the process is killed. Some file systems lack them.
  if (access(kOpenFiles, F_OK) == 0) {
    file_.handle_ = open(folder_of(target_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  }
  if (!file_.is_open()) {
    name_temporary([&](const char* name) {
      file_.handle_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      return file_.is_open();
    });
  }
  if (exists) fchmod(file_.handle_, old.st_mode & 0777);
}

ReplacementFile::~ReplacementFile() {
  file_ = {};
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacementFile::name_temporary(FunctionRef<bool(const char*)> create) {
  static std::atomic<unsigned> counter{0};
  // Including the target's name shows what a leftover file was for. A long name is left out,
  // because the limit is 255 bytes.
  constexpr size_t kLongestName = 220;
  const std::string own = target_.substr(target_.rfind('/') + 1);
  while (temporary_.empty()) {
    std::string name = fmt::format("{}/.ferrule-{}-{}-{}.tmp", folder_of(target_), getpid(),
                                   counter++, own.size() <= kLongestName ? own : "");
    if (create(name.c_str())) {
      temporary_ = std::move(name);
    } else if (errno != EEXIST) {
      throw_errno();
    }
  }
}

void ReplacementFile::sync() {
  if (is_direct_) return;
  // EINVAL only means that the file system does not support fsync.
  if (fsync(file_.handle_) != 0 && errno != EINVAL) throw_errno();
  const std::string open_file = fmt::format("{}/{}", kOpenFiles, file_.handle_);
  name_temporary([&](const char* name) {
    return linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  });
}

void ReplacementFile::commit() {
  file_.close();
  if (is_direct_) return;
  checked(rename(temporary_.c_str(), target_.c_str()));
  temporary_.clear();
}

}  // namespace ferrule::os
