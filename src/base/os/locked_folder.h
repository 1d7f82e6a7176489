#pragma once

#include <cstdint>
#include <string>

namespace ferrule::os {

/// Holds an advisory lock on a folder, so that saves of several files there do not interleave. The
/// constructor waits for any other holder. The lock is released even if the process is killed.
class LockedFolder {
 public:
  /// If the folder cannot be opened or locked, the caller goes on without the lock.
  explicit LockedFolder(const std::string& path);
  LockedFolder(const LockedFolder&) = delete;
  LockedFolder& operator=(const LockedFolder&) = delete;
  ~LockedFolder();

  /// Flushes the folder's entries to the disk, so that a power cut cannot keep a later change and
  /// lose an earlier one.
  void sync() const;

 private:
  static constexpr intptr_t kNone = -1;

  intptr_t handle_ = kNone;
};

}  // namespace ferrule::os
