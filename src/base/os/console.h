// Standard output and standard error, as text.
#pragma once

#include <cstdint>
#include <string_view>

namespace ferrule::os {

enum class Stream : uint8_t { Output, Error };

bool is_terminal(Stream stream);

/// Writes UTF-8, which a Windows console shows rightly whatever its code page. It goes through C's
/// stdout or stderr, where std::ferror() tells of a failure.
void print(Stream stream, std::string_view text);

/// Erases the line that the cursor of standard error's terminal is on, and returns to its start.
void erase_terminal_line();

/// Stops the C library from changing line ends. For programs only.
void use_binary_streams();

}  // namespace ferrule::os
