#include "base/file_errors.h"

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "base/check.h"

namespace ferrule {
namespace {

std::string reason_for(int code) {
  switch (code) {
    case EISDIR:
      return "it is a folder, not a file";
    case EACCES:
      return "permission denied";
    case ENOSPC:
      return "the disk is full";
    default:
      return std::generic_category().message(code);
  }
}

}  // namespace

void cannot_read(const std::string& path, int code) {
  std::string reason = reason_for(code);
  if (code == ENOENT) {
    struct stat status = {};
    reason = lstat(path.c_str(), &status) == 0 ? "it is a link to a file that does not exist"
                                               : "there is no such file";
  }
  fail(ErrorKind::File, "cannot read \"{}\": {}", path, reason);
}

void cannot_write(const std::string& path, int code) {
  fail(ErrorKind::File, "cannot write \"{}\": {}", path,
       code == ENOENT ? "its folder does not exist" : reason_for(code));
}

void check_path(const std::string& path) {
  if (path.empty()) fail(ErrorKind::File, "a file's path is empty");
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::File, "the path that begins \"{}\" holds a null character", path.c_str());
  }
}

}  // namespace ferrule
