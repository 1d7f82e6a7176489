#include "base/locked_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace ferrule {

LockedFolder::LockedFolder(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (descriptor_ >= 0 && flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

LockedFolder::~LockedFolder() {
  if (descriptor_ < 0) return;
  // Closing alone would leave the lock with a child that was forked meanwhile.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

void LockedFolder::sync() const {
  if (descriptor_ >= 0) fsync(descriptor_);
}

}  // namespace ferrule
