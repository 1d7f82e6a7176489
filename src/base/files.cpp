#include "base/files.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/file_errors.h"
#include "base/memory.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/system.h"

namespace ferrule {
namespace {

constexpr size_t kFileBuffer = size_t{1} << 16;

/// Runs `action`, and turns a system error into a File error that names the path.
void writing(const std::string& path, FunctionRef<void()> action) try {
  action();
} catch (const std::system_error& error) {
  cannot_write(path, error.code());
}

/// NUL by itself is asked for on purpose, but "nul.engine" is meant as a file.
void check_output_path(const std::string& path) {
  check_path(path);
  const std::string_view name = file_name_of(path);
  if (os::names_device(name) && name.find('.') != std::string_view::npos) {
    fail(ErrorKind::File,
         "cannot write \"{}\": Windows keeps that name for a device. Choose another", path);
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

void make_folder(const std::string& path) {
  const std::error_code error = os::make_folders(path);
  if (error) fail(ErrorKind::File, "cannot make the folder {}: {}", path, error.message());
}

std::string folder_of(std::string_view path) {
  const size_t drive = os::starts_with_drive(path) ? 2 : 0;
  const size_t slash = path.find_last_of(os::kSeparators);
  if (slash == std::string_view::npos) return std::string(path.substr(0, drive)) + ".";
  return std::string(path.substr(0, std::max(slash, drive + 1)));
}

std::string_view file_name_of(std::string_view path) {
  if (os::starts_with_drive(path)) path.remove_prefix(2);
  return path.substr(path.find_last_of(os::kSeparators) + 1);
}

void check_writable(const std::string& path) {
  check_output_path(path);
  const std::optional<os::FileStatus> old = os::status_of(path);
  if (old && old->type == os::FileType::Folder) {
    cannot_write(path, std::make_error_code(std::errc::is_a_directory));
  }
  if (const auto error = os::write_access_error(old ? path : folder_of(path))) {
    cannot_write(path, error);
  }
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  check_output_path(path_);
  writing(path_, [&] { replacement_.emplace(path_); });
}

void AtomicFile::write_buffer() {
  writing(path_, [&] { replacement_->file().write(bytes_of(buffer_)); });
  buffer_.clear();
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (buffer_.size() + bytes.size() > kFileBuffer) write_buffer();
  if (bytes.size() > kFileBuffer) {
    writing(path_, [&] { replacement_->file().write(bytes); });
  } else {
    buffer_ += as_text(bytes);
  }
  size_ += bytes.size();
}

void AtomicFile::flush() {
  write_buffer();
  writing(path_, [&] { replacement_->sync(); });
}

void AtomicFile::commit() {
  flush();
  writing(path_, [&] { replacement_->commit(); });
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace ferrule
