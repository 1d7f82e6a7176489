#include "base/os/file.h"

#include <algorithm>
#include <cstring>

#include "base/os/windows/win32.h"

namespace ferrule::os {
namespace {

/// Network drives refuse a much larger read or write.
constexpr size_t kLongestTransfer = size_t{1} << 24;

DWORD transfer_size(size_t bytes) { return static_cast<DWORD>(std::min(bytes, kLongestTransfer)); }

intptr_t checked_handle(Handle handle) {
  if (!handle) throw_last_error();
  return as_number(std::move(handle));
}

Handle duplicate(HANDLE handle) {
  HANDLE process = GetCurrentProcess();
  HANDLE copy = nullptr;
  DuplicateHandle(process, handle, process, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return Handle(copy);
}

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

std::optional<FileStatus> status_of_handle(HANDLE handle) {
  const DWORD kind = GetFileType(handle);
  if (kind != FILE_TYPE_DISK) {
    return FileStatus{kind == FILE_TYPE_PIPE ? FileType::Pipe : FileType::Device, {}, {}};
  }
  BY_HANDLE_FILE_INFORMATION file{};
  if (GetFileInformationByHandle(handle, &file) == 0) return std::nullopt;
  FileId id{file.dwVolumeSerialNumber, joined(file.nFileIndexHigh, file.nFileIndexLow)};
  // ReFS needs 128 bits to tell files apart. Elsewhere the upper half is zero.
  if (FILE_ID_INFO wide{}; GetFileInformationByHandleEx(handle, FileIdInfo, &wide, sizeof wide)) {
    std::memcpy(id.data(), &wide.FileId, sizeof id);
    id[1] ^= uint64_t{file.dwVolumeSerialNumber} << 32;
  }
  constexpr int64_t kTicksInSecond = 10'000'000;
  constexpr int64_t kSecondsFrom1601To1970 = 11'644'473'600;
  const auto ticks = static_cast<int64_t>(
      joined(file.ftLastWriteTime.dwHighDateTime, file.ftLastWriteTime.dwLowDateTime));
  const bool is_folder = (file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{
      is_folder ? FileType::Folder : FileType::Regular,
      id,
      {joined(file.nFileSizeHigh, file.nFileSizeLow),
       ticks / kTicksInSecond - kSecondsFrom1601To1970, ticks % kTicksInSecond * 100}};
}

/// Reads at the position, or else at the handle's own. Returns 0 at the end.
size_t read_some(HANDLE handle, std::span<std::byte> buffer, OVERLAPPED* position) {
  DWORD count = 0;
  // A pipe that is still open gives 0 bytes when its writer writes none.
  do {
    if (ReadFile(handle, buffer.data(), transfer_size(buffer.size()), &count, position) != 0) {
      continue;
    }
    const DWORD code = GetLastError();
    if (code == ERROR_BROKEN_PIPE || code == ERROR_PIPE_NOT_CONNECTED || code == ERROR_HANDLE_EOF) {
      return 0;
    }
    if (code == ERROR_MORE_DATA) break;
    const std::optional<FileStatus> status = status_of_handle(handle);
    throw std::system_error(status && status->type == FileType::Folder
                                ? std::make_error_code(std::errc::is_a_directory)
                                : error_of_code(code));
  } while (count == 0 && !buffer.empty() &&
           PeekNamedPipe(handle, nullptr, 0, nullptr, nullptr, nullptr) != 0);
  return count;
}

}  // namespace

std::optional<FileStatus> status_of(const std::string& path) {
  const std::wstring extended = extended_path(path);
  // Opening a pipe would use up the connection that its server offers.
  if (is_pipe_name(extended)) {
    if (WaitNamedPipeW(extended.c_str(), 1) == 0 && GetLastError() != ERROR_SEM_TIMEOUT) return {};
    return FileStatus{FileType::Pipe, {}, {}};
  }
  const Handle handle = open_shared(extended, FILE_READ_ATTRIBUTES);
  return handle ? status_of_handle(handle.get()) : std::nullopt;
}

File File::open(const std::string& path) {
  return File(checked_handle(open_shared(extended_path(path), GENERIC_READ)));
}

// A named pipe exists only once its writer has made it.
File File::open_and_wait(const std::string& path) { return open(path); }

File File::create(const std::string& path) {
  const std::optional<FileStatus> old = status_of(path);
  if (old && old->type == FileType::Folder) {
    throw std::system_error(std::make_error_code(std::errc::is_a_directory));
  }
  // CREATE_ALWAYS would refuse a hidden file.
  const DWORD creation = !old                             ? CREATE_ALWAYS
                         : old->type == FileType::Regular ? TRUNCATE_EXISTING
                                                          : OPEN_EXISTING;
  return File(checked_handle(open_shared(extended_path(path), GENERIC_WRITE, creation, 0)));
}

File File::standard_input() {
  return File(checked_handle(duplicate(GetStdHandle(STD_INPUT_HANDLE))));
}

File File::standard_output() {
  return File(checked_handle(duplicate(GetStdHandle(STD_OUTPUT_HANDLE))));
}

File::~File() {
  if (is_open()) CloseHandle(as_handle(handle_));
}

void File::close() {
  if (CloseHandle(as_handle(std::exchange(handle_, kClosed))) == 0) throw_last_error();
}

FileStatus File::status() const {
  const std::optional<FileStatus> status = status_of_handle(as_handle(handle_));
  if (!status) throw_last_error();
  return *status;
}

size_t File::read(std::span<std::byte> buffer) const {
  HANDLE handle = as_handle(handle_);
  return is_console(handle) ? read_console(handle, buffer) : read_some(handle, buffer, nullptr);
}

std::optional<size_t> File::read_within(std::span<std::byte> buffer, int milliseconds) const {
  // A pipe that was not made for overlapped reads cannot be waited on. Peeking fails for a file,
  // and at the pipe's end, and neither makes read() wait.
  const ULONGLONG start = GetTickCount64();
  DWORD waiting = 0;
  while (PeekNamedPipe(as_handle(handle_), nullptr, 0, nullptr, &waiting, nullptr) != 0 &&
         waiting == 0) {
    if (milliseconds >= 0 && GetTickCount64() - start >= milliseconds) return std::nullopt;
    Sleep(1);
  }
  return read(buffer);
}

size_t File::read_at(uint64_t offset, std::span<std::byte> buffer) const {
  size_t done = 0;
  while (done < buffer.size()) {
    OVERLAPPED position{};
    position.Offset = static_cast<DWORD>(offset + done);
    position.OffsetHigh = static_cast<DWORD>((offset + done) >> 32);
    const size_t count = read_some(as_handle(handle_), buffer.subspan(done), &position);
    if (count == 0) break;
    done += count;
  }
  return done;
}

std::shared_ptr<const void> File::map(size_t size) const {
  if (size == 0) return nullptr;
  const Handle mapping(
      CreateFileMappingW(as_handle(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* start = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (start == nullptr) {
    if (GetLastError() == ERROR_NOT_ENOUGH_MEMORY) throw_last_error();
    return nullptr;
  }
  // A mapped file that is replaced can be removed only when a handle closes after the last view.
  return {start, [file = std::shared_ptr<void>(duplicate(as_handle(handle_)))](const void* view) {
            UnmapViewOfFile(view);
          }};
}

void File::write(std::span<const std::byte> bytes) const {
  HANDLE handle = as_handle(handle_);
  if (is_console(handle)) {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (!write_console(handle, text)) throw_last_error();
    return;
  }
  while (!bytes.empty()) {
    DWORD count = 0;
    if (WriteFile(handle, bytes.data(), transfer_size(bytes.size()), &count, nullptr) == 0) {
      throw_last_error();
    }
    bytes = bytes.subspan(count);
  }
}

void File::try_truncate(uint64_t size) const {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  SetFileInformationByHandle(as_handle(handle_), FileEndOfFileInfo, &end, sizeof end);
}

}  // namespace ferrule::os
