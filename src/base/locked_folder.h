#pragma once

#include <string>

namespace ferrule {

/// Holds a folder's advisory lock, so that saves that take several steps there do not interleave.
/// It waits for another holder. The lock ends with the process, however that ends.
class LockedFolder {
 public:
  /// Where the folder cannot be opened or locked, the holder goes on without the lock.
  explicit LockedFolder(const std::string& path);
  LockedFolder(const LockedFolder&) = delete;
  LockedFolder& operator=(const LockedFolder&) = delete;
  ~LockedFolder();

  /// Brings the folder's entries to the disk, so that a power cut cannot keep later ones alone.
  void sync() const;

 private:
  int descriptor_;
};

}  // namespace ferrule
