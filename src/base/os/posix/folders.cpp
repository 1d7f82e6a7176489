#include "base/os/folders.h"

#include <unistd.h>

namespace ferrule::os {

namespace fs = std::filesystem;

bool has_entry(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string link_target(const std::string& path) {
  std::error_code ignored;
  return fs::read_symlink(path, ignored);
}

std::vector<std::string> names_in(const std::string& folder, std::error_code& error) {
  std::vector<std::string> names;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    names.push_back(at->path().filename());
  }
  return names;
}

std::error_code make_folders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return error;
}

std::error_code make_hard_link(const std::string& existing, const std::string& path) {
  std::error_code error;
  fs::create_hard_link(existing, path, error);
  return error;
}

void try_remove_file(const std::string& path) { unlink(path.c_str()); }

void try_copy_permissions(const std::string& from, const std::string& to) {
  std::error_code error;
  const fs::perms permissions = fs::status(from, error).permissions();
  if (!error) fs::permissions(to, permissions | fs::perms::owner_write, error);
}

fs::path parse_path(std::string_view path) { return path; }

fs::path path_for_streams(const std::string& path) { return path; }

}  // namespace ferrule::os
