#include "base/os/windows/win32.h"

#include <array>

#include "base/utf8.h"

namespace ferrule::os {
namespace {

/// std::system_category() words its messages in the ANSI code page, not in UTF-8.
class WindowsErrors : public std::error_category {
 public:
  const char* name() const noexcept override { return "windows"; }

  std::string message(int code) const override {
    std::array<wchar_t, 512> buffer{};
    constexpr DWORD kFlags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    const DWORD length =
        FormatMessageW(kFlags, nullptr, code, 0, buffer.data(), buffer.size(), nullptr);
    std::string text = to_utf8({buffer.data(), length});
    text.resize(text.find_last_not_of(". \r\n") + 1);
    if (code == ERROR_SHARING_VIOLATION || code == ERROR_USER_MAPPED_FILE) {
      return "another program has it open. Close it there, and try again";
    }
    return text.empty() ? "Windows error " + std::to_string(code) : text;
  }
};

}  // namespace

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), wide.data(), wide.size()));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                    narrow.data(), static_cast<int>(narrow.size()), nullptr,
                                    nullptr));
  return narrow;
}

std::wstring extended_path(const std::string& path) {
  if (path.empty() || !is_utf8(path)) return {};
  // Windows takes an extended path literally, so slashes and ".." are resolved first.
  const std::wstring wide = to_utf16(path);
  std::wstring full = filled_text([&](wchar_t* buffer, DWORD size) {
    return GetFullPathNameW(wide.c_str(), size, buffer, nullptr);
  });
  if (full.empty() || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

bool is_pipe_name(const std::wstring& extended) {
  constexpr std::wstring_view kPrefix = LR"(\\.\pipe\)";
  return _wcsnicmp(extended.c_str(), kPrefix.data(), kPrefix.size()) == 0;
}

std::error_code error_of_code(DWORD code) {
  switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
      return std::make_error_code(std::errc::no_such_file_or_directory);
    case ERROR_DIRECTORY:
      return std::make_error_code(std::errc::not_a_directory);
    case ERROR_ACCESS_DENIED:
      return std::make_error_code(std::errc::permission_denied);
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
      return std::make_error_code(std::errc::no_space_on_device);
    default:
      // Never destroyed, as an error may be worded while the process ends.
      static const WindowsErrors& category = *new WindowsErrors;
      return {static_cast<int>(code), category};
  }
}

Handle open_shared(const std::wstring& extended, DWORD access, DWORD creation, DWORD flags,
                   SECURITY_ATTRIBUTES* security) {
  constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE handle =
      CreateFileW(extended.c_str(), access, kShareAll, security, creation, flags, nullptr);
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

std::string permissions_of(const std::wstring& extended) {
  DWORD size = 0;
  GetFileSecurityW(extended.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::string descriptor(size, '\0');
  if (GetFileSecurityW(extended.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), size,
                       &size) == 0) {
    return {};
  }
  return descriptor;
}

}  // namespace ferrule::os
