#include "base/os/console.h"

#include <unistd.h>

#include <cstdio>

namespace ferrule::os {

bool is_terminal(Stream stream) {
  return isatty(stream == Stream::Output ? STDOUT_FILENO : STDERR_FILENO) == 1;
}

void print(Stream stream, std::string_view text) {
  if (text.empty()) return;
  std::fwrite(text.data(), 1, text.size(), stream == Stream::Output ? stdout : stderr);
}

void erase_terminal_line() { print(Stream::Error, "\r\033[K"); }

void use_binary_streams() {}

}  // namespace ferrule::os
