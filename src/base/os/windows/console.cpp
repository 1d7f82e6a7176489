#include "base/os/console.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/os/windows/win32.h"

namespace ferrule::os {
namespace {

/// In UTF-16 units. Older consoles refuse a larger read or write.
constexpr size_t kConsolePiece = 8192;

HANDLE handle_of(Stream stream) {
  return GetStdHandle(stream == Stream::Output ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

}  // namespace

bool is_console(HANDLE handle) {
  // _isatty() would say yes to NUL too.
  DWORD mode = 0;
  return GetFileType(handle) == FILE_TYPE_CHAR && GetConsoleMode(handle, &mode) != 0;
}

bool write_console(HANDLE console, std::string_view text) {
  const std::wstring wide = to_utf16(text);
  for (std::wstring_view left = wide; !left.empty();) {
    auto count = static_cast<DWORD>(std::min(left.size(), kConsolePiece));
    if (count < left.size() && IS_HIGH_SURROGATE(left[count - 1])) --count;
    if (WriteConsoleW(console, left.data(), count, &count, nullptr) == 0) return false;
    left.remove_prefix(count);
  }
  return true;
}

size_t read_console(HANDLE console, std::span<std::byte> buffer) {
  // A unit takes up to three bytes of UTF-8, and one more unit may be needed to end a pair.
  std::wstring wide(std::min(buffer.size() / 3, kConsolePiece), L'\0');
  if (wide.size() < 2) throw std::system_error(std::make_error_code(std::errc::no_buffer_space));
  DWORD count = 0;
  if (ReadConsoleW(console, wide.data(), wide.size() - 1, &count, nullptr) == 0) throw_last_error();
  if (DWORD more = 0; count > 0 && IS_HIGH_SURROGATE(wide[count - 1])) {
    ReadConsoleW(console, &wide[count], 1, &more, nullptr);
    count += more;
  }
  constexpr wchar_t kCtrlZ = 0x1A;
  if (wide[0] == kCtrlZ) return 0;
  const std::string text = to_utf8({wide.data(), count});
  std::memcpy(buffer.data(), text.data(), text.size());
  return text.size();
}

bool is_terminal(Stream stream) { return is_console(handle_of(stream)); }

void print(Stream stream, std::string_view text) {
  FILE* file = stream == Stream::Output ? stdout : stderr;
  if (is_terminal(stream)) {
    std::fflush(file);
    if (write_console(handle_of(stream), text)) return;
  }
  std::fwrite(text.data(), 1, text.size(), file);
  // Microsoft's C library buffers even standard error, if it is a file or a pipe.
  if (stream == Stream::Error) std::fflush(file);
}

void erase_terminal_line() {
  // An escape sequence would need a mode of the console that outlives the process.
  HANDLE console = handle_of(Stream::Error);
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(console, &screen) == 0) return;
  const COORD start{0, screen.dwCursorPosition.Y};
  DWORD count = 0;
  FillConsoleOutputCharacterW(console, L' ', screen.dwSize.X, start, &count);
  SetConsoleCursorPosition(console, start);
}

void use_binary_streams() {
  for (FILE* file : {stdin, stdout, stderr}) _setmode(_fileno(file), _O_BINARY);
}

}  // namespace ferrule::os
