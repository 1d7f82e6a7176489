// What the sources of this folder share: Windows' header, its text, paths, handles and errors.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "base/os/file.h"

namespace ferrule::os {

/// Each invalid character becomes U+FFFD.
std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

/// The absolute path with the prefix \\?\, which lifts the limit of 260 characters. A device keeps
/// its prefix \\.\. Empty, which no call accepts, if the path is not valid UTF-8.
std::wstring extended_path(const std::string& path);
/// Whether an extended path names a pipe.
bool is_pipe_name(const std::wstring& extended);

/// Calls a function that fills a buffer, or else returns a size that is no less than the buffer's.
template <class Fill>
std::wstring filled_text(const Fill& fill) {
  std::wstring text(MAX_PATH, L'\0');
  while (true) {
    const size_t length = fill(text.data(), static_cast<DWORD>(text.size()));
    const bool fits = length < text.size();
    text.resize(fits ? length : 2 * length);
    if (fits) return text;
  }
}

/// A std::errc for the errors that callers tell apart, and else Windows' own code and message.
std::error_code error_of_code(DWORD code);
inline std::error_code last_error() { return error_of_code(GetLastError()); }
[[noreturn]] inline void throw_last_error() { throw std::system_error(last_error()); }

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// The handle that a portable header keeps as a number.
inline HANDLE as_handle(intptr_t number) {
  return reinterpret_cast<HANDLE>(number);  // NOLINT(performance-no-int-to-ptr)
}
inline intptr_t as_number(Handle handle) { return reinterpret_cast<intptr_t>(handle.release()); }

/// Opens a file or folder so that others may still read, write, rename and remove it, as on POSIX.
/// Null on failure, which GetLastError() explains.
Handle open_shared(const std::wstring& extended, DWORD access, DWORD creation = OPEN_EXISTING,
                   DWORD flags = FILE_FLAG_BACKUP_SEMANTICS,
                   SECURITY_ATTRIBUTES* security = nullptr);

/// A security descriptor with the file's access control list. Empty if it has none.
std::string permissions_of(const std::wstring& extended);

bool is_console(HANDLE handle);
/// Writes UTF-8 to a console.
bool write_console(HANDLE console, std::string_view text);
/// Reads UTF-8 from a console, like File::read().
size_t read_console(HANDLE console, std::span<std::byte> buffer);

}  // namespace ferrule::os
