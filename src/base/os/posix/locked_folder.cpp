#include "base/os/locked_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace ferrule::os {

LockedFolder::LockedFolder(const std::string& path)
    : handle_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (handle_ >= 0 && flock(handle_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

LockedFolder::~LockedFolder() {
  if (handle_ < 0) return;
  // Closing alone would leave the lock with a child that was forked meanwhile.
  flock(handle_, LOCK_UN);
  close(handle_);
}

void LockedFolder::sync() const {
  if (handle_ >= 0) fsync(handle_);
}

}  // namespace ferrule::os
