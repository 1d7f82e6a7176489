// ReplacementFile of file.h.
#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "base/files.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/windows/win32.h"

namespace ferrule::os {
namespace {

/// A name beside the target that this process has not used.
std::string name_beside(const std::string& target, std::string_view suffix) {
  static std::atomic<unsigned> counter{0};
  // Including the target's name shows what a leftover file was for. A long name is left out,
  // because the limit is 255 characters.
  constexpr size_t kLongestName = 220;
  const std::string_view own = file_name_of(target);
  return fmt::format("{}/.ferrule-{}-{}-{}.{}", folder_of(target), GetCurrentProcessId(), counter++,
                     own.size() <= kLongestName ? own : "", suffix);
}

/// While this is set, Windows removes the file when it is closed, even if the process is killed.
bool remove_on_close(HANDLE file, bool removes) {
  FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(removes)};
  return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition);
}

/// Replaces the target atomically, even while it is open. This needs NTFS and Windows 10 1709.
bool rename_as_on_posix(const std::wstring& from, const std::wstring& to) {
  // MinGW's headers lack these.
  constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 0x1 | 0x2;
  const Handle file = open_shared(from, DELETE);
  std::vector<FILE_RENAME_INFO> buffer(2 + to.size() * sizeof(wchar_t) / sizeof(FILE_RENAME_INFO));
  auto* bytes = reinterpret_cast<std::byte*>(buffer.data());
  std::memcpy(bytes, &kReplaceWithPosixSemantics, sizeof(DWORD));
  buffer[0].FileNameLength = to.size() * sizeof(wchar_t);
  std::memcpy(bytes + offsetof(FILE_RENAME_INFO, FileName), to.data(), buffer[0].FileNameLength);
  return file && SetFileInformationByHandle(file.get(), kFileRenameInfoEx, bytes,
                                            buffer.size() * sizeof(FILE_RENAME_INFO)) != 0;
}

/// Elsewhere an open file cannot be replaced, but it can be renamed. If the process is killed
/// between the two moves, both files are whole, under their temporary names.
bool rename_in_two_moves(const std::wstring& from, const std::string& target) {
  const std::wstring to = extended_path(target);
  const std::string aside = name_beside(target, "old");
  if (MoveFileExW(to.c_str(), extended_path(aside).c_str(), 0) == 0) return false;
  if (MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_WRITE_THROUGH) != 0) {
    try_remove_file(aside);
    return true;
  }
  const DWORD code = GetLastError();
  // This fails only if another save has put its file there meanwhile.
  if (MoveFileExW(extended_path(aside).c_str(), to.c_str(), 0) == 0 && has_entry(target)) {
    try_remove_file(aside);
  }
  SetLastError(code);
  return false;
}

void replace_file(const std::string& temporary, const std::string& target) {
  const std::wstring from = extended_path(temporary);
  const std::wstring to = extended_path(target);
  // Virus scanners and indexers hold a new file for a moment, so this tries for two seconds.
  constexpr DWORD kLongestPause = 1024;
  for (DWORD pause = 1;; pause *= 2) {
    if (rename_as_on_posix(from, to) ||
        MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) {
      return;
    }
    if (GetLastError() == ERROR_ACCESS_DENIED && rename_in_two_moves(from, target)) return;
    const DWORD code = GetLastError();
    // The last two come from another save of the same path.
    const bool may_pass = code == ERROR_ACCESS_DENIED || code == ERROR_SHARING_VIOLATION ||
                          code == ERROR_ALREADY_EXISTS || code == ERROR_FILE_NOT_FOUND;
    if (!may_pass || pause > kLongestPause) throw std::system_error(error_of_code(code));
    Sleep(pause);
  }
}

}  // namespace

ReplacementFile::ReplacementFile(const std::string& path) : target_(path) {
  const std::optional<FileStatus> old = status_of(path);
  if (old && old->type != FileType::Regular) {
    is_direct_ = true;
    file_ = File::create(path);
    return;
  }
  std::string permissions;
  if (old) {
    // A rename could replace even a read-only file, so check the permission first.
    std::error_code error = write_access_error(path);
    if (error && error != std::errc::no_such_file_or_directory) throw std::system_error(error);
    // Only a link is resolved: another save may be moving the file aside, under a temporary name.
    if (is_symbolic_link(path)) {
      if (std::string resolved = real_path(path, error); !error) target_ = std::move(resolved);
    }
    permissions = permissions_of(extended_path(target_));
  }
  SECURITY_ATTRIBUTES security{sizeof security, permissions.empty() ? nullptr : permissions.data(),
                               FALSE};
  while (!file_.is_open()) {
    temporary_ = name_beside(target_, "tmp");
    if (Handle file = open_shared(extended_path(temporary_), GENERIC_WRITE | DELETE, CREATE_NEW,
                                  FILE_ATTRIBUTE_NORMAL, &security)) {
      file_.handle_ = as_number(std::move(file));
    } else if (GetLastError() != ERROR_FILE_EXISTS) {
      throw_last_error();
    }
  }
  is_removed_on_close_ = remove_on_close(as_handle(file_.handle_), true);
}

ReplacementFile::~ReplacementFile() {
  file_ = {};
  if (!temporary_.empty()) try_remove_file(temporary_);
}

void ReplacementFile::sync() {
  if (is_direct_ || FlushFileBuffers(as_handle(file_.handle_)) != 0) return;
  // These only mean that the file system cannot flush.
  if (GetLastError() != ERROR_INVALID_FUNCTION && GetLastError() != ERROR_NOT_SUPPORTED) {
    throw_last_error();
  }
}

void ReplacementFile::commit() {
  if (is_removed_on_close_ && !remove_on_close(as_handle(file_.handle_), false)) throw_last_error();
  file_.close();
  if (is_direct_) return;
  replace_file(temporary_, target_);
  temporary_.clear();
}

}  // namespace ferrule::os
