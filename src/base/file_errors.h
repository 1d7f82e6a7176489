// The File errors that reading and writing share. Each names the path.
#pragma once

#include <string>

namespace ferrule {

/// `code` is a value of errno.
[[noreturn]] void cannot_read(const std::string& path, int code);
[[noreturn]] void cannot_write(const std::string& path, int code);

/// Refuses an empty path, and one with a null character, which would name another file.
void check_path(const std::string& path);

}  // namespace ferrule
