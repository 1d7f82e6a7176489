#include "support/scratch_folder.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/os/folders.h"
#include "support/system.h"

namespace ferrule::testing {

ScratchFolder::ScratchFolder() : path_(make_unique_folder()) {}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(os::parse_path(path_), ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view content) const {
  make_folder(folder_of(path(name)));
  write_file(path(name), bytes_of(content));
  return path(name);
}

std::string ScratchFolder::link(std::string_view name, std::string_view target) const {
  make_folder(folder_of(path(name)));
  std::filesystem::create_symlink(target, path(name));
  return path(name);
}

std::vector<std::string> ScratchFolder::names() const {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(os::parse_path(path_))) {
    found.push_back(entry.path().filename().string());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace ferrule::testing
