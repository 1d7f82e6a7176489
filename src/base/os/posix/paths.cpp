#include "base/os/paths.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

namespace ferrule::os {

std::string real_path(const std::string& path, std::error_code& error) {
  std::array<char, PATH_MAX> resolved{};
  const bool is_resolved = realpath(path.c_str(), resolved.data()) != nullptr;
  error.assign(is_resolved ? 0 : errno, std::generic_category());
  return is_resolved ? resolved.data() : "";
}

bool is_symbolic_link(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
}

std::error_code write_access_error(const std::string& path) {
  return {access(path.c_str(), W_OK) == 0 ? 0 : errno, std::generic_category()};
}

bool names_standard_output(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/fd/1";
}

bool names_device(std::string_view /*file_name*/) { return false; }

bool names_camera(const std::string& path) {
  std::error_code ignored;
  return path.starts_with("/dev/video") || path.starts_with("/dev/v4l/") ||
         real_path(path, ignored).starts_with("/dev/video");
}

bool is_naturally_before(const std::string& a, const std::string& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

bool has_attribute(const std::string& path, const char* name, std::string_view value) {
  std::string found(value.size(), '\0');
  return getxattr(path.c_str(), name, found.data(), found.size()) == std::ssize(value) &&
         found == value;
}

void try_set_attribute(const std::string& path, const char* name, std::string_view value) {
  setxattr(path.c_str(), name, value.data(), value.size(), 0);
}

}  // namespace ferrule::os
