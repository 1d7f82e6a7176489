#include "base/os/folders.h"

#include <cstring>

#include "base/os/windows/win32.h"

// This needs windows.h before it.
#include <winioctl.h>

namespace ferrule::os {
namespace {

bool is_folder_entry(const std::wstring& extended) {
  const DWORD attributes = GetFileAttributesW(extended.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

/// Returns Windows' error code.
DWORD make_with_parents(const std::wstring& extended) {
  if (is_folder_entry(extended) || CreateDirectoryW(extended.c_str(), nullptr) != 0) return 0;
  DWORD code = GetLastError();
  const size_t end = extended.rfind(L'\\', extended.find_last_not_of(L'\\'));
  constexpr size_t kEndOfDrive = std::wstring_view(LR"(\\?\C:)").size();
  if (code == ERROR_PATH_NOT_FOUND && end != std::wstring::npos && end > kEndOfDrive) {
    code = make_with_parents(extended.substr(0, end));
    if (code == 0 && CreateDirectoryW(extended.c_str(), nullptr) == 0) code = GetLastError();
  }
  // Another process may have made it meanwhile.
  return is_folder_entry(extended) ? 0 : code;
}

}  // namespace

bool has_entry(const std::string& path) {
  const std::wstring extended = extended_path(path);
  if (is_pipe_name(extended)) return status_of(path).has_value();
  return GetFileAttributesW(extended.c_str()) != INVALID_FILE_ATTRIBUTES;
}

std::string link_target(const std::string& path) {
  // REPARSE_DATA_BUFFER of a symbolic link, which only the driver kit declares.
  struct Link {
    DWORD tag;
    WORD length, reserved, name_offset, name_length, shown_offset, shown_length;
    DWORD flags;
    std::array<wchar_t, MAXIMUM_REPARSE_DATA_BUFFER_SIZE / sizeof(wchar_t)> names;
  };
  const Handle file = open_shared(extended_path(path), FILE_READ_ATTRIBUTES, OPEN_EXISTING,
                                  FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
  Link link{};
  DWORD size = 0;
  if (!file ||
      DeviceIoControl(file.get(), FSCTL_GET_REPARSE_POINT, nullptr, 0, &link, sizeof link, &size,
                      nullptr) == 0 ||
      link.tag != IO_REPARSE_TAG_SYMLINK || link.name_offset > sizeof link.names) {
    return {};
  }
  std::string target =
      to_utf8(std::wstring_view(link.names.data(), link.names.size())
                  .substr(link.name_offset / sizeof(wchar_t), link.name_length / sizeof(wchar_t)));
  // The kernel's prefix for an absolute path.
  if (target.starts_with(R"(\??\)")) target[1] = '\\';
  return target;
}

std::vector<std::string> names_in(const std::string& folder, std::error_code& error) {
  std::wstring pattern = extended_path(folder);
  if (!pattern.empty()) pattern += pattern.ends_with(L'\\') ? L"*" : L"\\*";
  std::vector<std::string> names;
  WIN32_FIND_DATAW entry{};
  HANDLE search =
      FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &entry, FindExSearchNameMatch, nullptr, 0);
  if (search == INVALID_HANDLE_VALUE) {
    // The root of an empty drive has not even ".".
    error = GetLastError() == ERROR_FILE_NOT_FOUND ? std::error_code() : last_error();
    return names;
  }
  const std::unique_ptr<void, decltype(&FindClose)> closer(search, FindClose);
  do {
    std::string name = to_utf8(entry.cFileName);
    if (name != "." && name != "..") names.push_back(std::move(name));
  } while (FindNextFileW(search, &entry) != 0);
  error = GetLastError() == ERROR_NO_MORE_FILES ? std::error_code() : last_error();
  return names;
}

std::error_code make_folders(const std::string& path) {
  const DWORD code = make_with_parents(extended_path(path));
  return code == 0 ? std::error_code() : error_of_code(code);
}

std::error_code make_hard_link(const std::string& existing, const std::string& path) {
  const std::wstring from = extended_path(existing);
  const std::wstring to = extended_path(path);
  return CreateHardLinkW(to.c_str(), from.c_str(), nullptr) != 0 ? std::error_code() : last_error();
}

void try_remove_file(const std::string& path) {
  const std::wstring extended = extended_path(path);
  if (is_folder_entry(extended) || DeleteFileW(extended.c_str()) != 0) return;
  // That fails for a mapped file. This removes it when its last handle is closed.
  open_shared(extended, DELETE, OPEN_EXISTING,
              FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
}

void try_copy_permissions(const std::string& from, const std::string& to) {
  // Read-only is an attribute and not a permission, so it is not copied.
  std::string permissions = permissions_of(extended_path(from));
  if (permissions.empty()) return;
  SetFileSecurityW(extended_path(to).c_str(), DACL_SECURITY_INFORMATION, permissions.data());
}

std::filesystem::path parse_path(std::string_view path) { return to_utf16(path); }

std::filesystem::path path_for_streams(const std::string& path) { return extended_path(path); }

}  // namespace ferrule::os
