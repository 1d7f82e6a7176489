// The File errors that reading and writing share. Each names the path.
#pragma once

#include <string>
#include <system_error>

namespace ferrule {

[[noreturn]] void cannot_read(const std::string& path, std::error_code code);
[[noreturn]] void cannot_write(const std::string& path, std::error_code code);

/// Refuses an empty path, and one with a null character, which would name another file.
void check_path(const std::string& path);

}  // namespace ferrule
