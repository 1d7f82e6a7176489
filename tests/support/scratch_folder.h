#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule::testing {

/// A new, empty folder that is removed, with all in it, at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string path(std::string_view name = "") const { return path_ + "/" + std::string(name); }
  /// Makes a file, and the folders on the way to it. Returns its path.
  std::string write(std::string_view name, std::string_view content) const;
  /// The same for a symbolic link.
  std::string link(std::string_view name, std::string_view target) const;
  /// The names in the folder, sorted.
  std::vector<std::string> names() const;

 private:
  std::string path_;
};

}  // namespace ferrule::testing
