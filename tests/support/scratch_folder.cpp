#include "support/scratch_folder.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/check.h"
#include "base/files.h"

namespace ferrule::testing {

ScratchFolder::ScratchFolder() : path_(std::filesystem::temp_directory_path() / "ferrule-XXXXXX") {
  require(mkdtemp(path_.data()) != nullptr, "cannot make the folder {}", path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view content) const {
  std::filesystem::create_directories(folder_of(path(name)));
  write_file(path(name), bytes_of(content));
  return path(name);
}

std::string ScratchFolder::link(std::string_view name, std::string_view target) const {
  std::filesystem::create_directories(folder_of(path(name)));
  std::filesystem::create_symlink(target, path(name));
  return path(name);
}

std::vector<std::string> ScratchFolder::names() const {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    found.push_back(entry.path().filename());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace ferrule::testing
