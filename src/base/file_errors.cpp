#include "base/file_errors.h"

#include <system_error>

#include "base/check.h"
#include "base/os/paths.h"
#include "base/os/system.h"
#include "base/utf8.h"

namespace ferrule {
namespace {

std::string reason_for(std::error_code code) {
  if (code == std::errc::is_a_directory) return "it is a folder, not a file";
  if (code == std::errc::permission_denied) return "permission denied";
  if (code == std::errc::no_space_on_device) return "the disk is full";
  return code.message();
}

}  // namespace

void cannot_read(const std::string& path, std::error_code code) {
  std::string reason = reason_for(code);
  if (code == std::errc::no_such_file_or_directory) {
    reason = os::is_symbolic_link(path) ? "it is a link to a file that does not exist"
                                        : "there is no such file";
  }
  fail(ErrorKind::File, "cannot read \"{}\": {}", path, reason);
}

void cannot_write(const std::string& path, std::error_code code) {
  fail(ErrorKind::File, "cannot write \"{}\": {}", path,
       code == std::errc::no_such_file_or_directory ? "its folder does not exist"
                                                    : reason_for(code));
}

void check_path(const std::string& path) {
  if (path.empty()) fail(ErrorKind::File, "a file's path is empty");
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::File, "the path that begins \"{}\" holds a null character", path.c_str());
  }
  if (os::kIsWindows && !is_utf8(path)) {
    fail(ErrorKind::File, "the path \"{}\" is not UTF-8. Convert it from the code page", path);
  }
}

}  // namespace ferrule
