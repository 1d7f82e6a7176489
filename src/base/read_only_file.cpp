#include "base/read_only_file.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <system_error>
#include "base/check.h"
#include "base/file_errors.h"
#include "base/limits.h"
#include "base/memory.h"

namespace ferrule {
namespace {

/// Runs `action`, and turns a system error into a File error that names the path.
template <class Action>
auto reading(const std::string& path, const Action& action) try {
  return action();
} catch (const std::system_error& error) {
  cannot_read(path, error.code());
}

Bytes read_to_end(const os::File& file, const std::string& path) {
  constexpr size_t kFirstCapacity = size_t{1} << 16;
  // Use allocate(), so that an endless pipe runs into the memory limit.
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
    const size_t count = reading(path, [&] { return file.read({start + size, capacity - size}); });
    if (count == 0 && size == 0) {
      fail(ErrorKind::File, "cannot read \"{}\": the file is empty", path);
    }
    if (count == 0) return {{start, size}, memory};
    size += count;
  }
}

}  // namespace

ReadOnlyFile::ReadOnlyFile(std::string path) : path_(std::move(path)) {
  check_path(path_);
  reading(path_, [&] {
    file_ = os::File::open(path_);
    status_ = file_.status();
  });
  if (status_.type == os::FileType::Folder) {
    cannot_read(path_, std::make_error_code(std::errc::is_a_directory));
  }
  if (status_.type == os::FileType::Device) {
    fail(ErrorKind::File, "cannot read \"{}\": it is a device, not a file", path_);
  }
  try {
    limits::check_size(size(), limits::kFileBytes, "any file");
  } catch (const Error& error) {
    rethrow_with_context(error, path_);
  }
}

bool ReadOnlyFile::has_changed() const {
  return reading(path_, [&] { return file_.status(); }).version != status_.version;
}

size_t ReadOnlyFile::read_at(uint64_t offset, std::span<std::byte> buffer) const {
  return reading(path_, [&] { return file_.read_at(offset, buffer); });
}

Bytes ReadOnlyFile::read_all() const {
  // Files that are generated as they are read, such as procfs's, report a size of 0.
  if (is_pipe() || size() == 0) return read_to_end(file_, path_);
  std::shared_ptr<void> memory;
  try {
    memory = allocate(size());
  } catch (const Error& error) {
    rethrow_with_context(error, path_);
  }
  const std::span buffer(static_cast<std::byte*>(memory.get()), static_cast<size_t>(size()));
  if (read_at(0, buffer) != size() || has_changed()) changed_while_read(path_);
  return {buffer, std::move(memory)};
}

Bytes ReadOnlyFile::map() const {
  const auto length = static_cast<size_t>(size());
  try {
    if (const std::shared_ptr<const void> start = file_.map(length)) {
      return {{static_cast<const std::byte*>(start.get()), length}, start};
    }
  } catch (const std::system_error&) {
    fail(ErrorKind::Limit, "out of memory: could not map the {} bytes of \"{}\"", length, path_);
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
