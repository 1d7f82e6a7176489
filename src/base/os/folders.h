// The entries of folders. Use std::filesystem only for the text of a path, through parse_path():
// MinGW's fails on a path of more than 260 characters, and does not see symbolic links.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "base/os/file.h"

namespace ferrule::os {

// These three follow symbolic links.

inline bool is_regular_file(const std::string& path) {
  return regular_file_status(path).has_value();
}

inline bool is_folder(const std::string& path) {
  const std::optional<FileStatus> status = status_of(path);
  return status && status->type == FileType::Folder;
}

/// Whether both paths lead to one file or folder. A pipe or a device is never the same as another.
inline bool is_same_file(const std::string& a, const std::string& b) {
  const std::optional<FileStatus> first = status_of(a);
  const std::optional<FileStatus> second = status_of(b);
  return first && second && first->id == second->id &&
         (first->type == FileType::Regular || first->type == FileType::Folder);
}

/// Whether anything has this name, even a symbolic link that leads nowhere.
bool has_entry(const std::string& path);
/// What a symbolic link holds, which may be relative to its folder. Empty on failure.
std::string link_target(const std::string& path);

/// The names in a folder, in no order and without "." and "..".
std::vector<std::string> names_in(const std::string& folder, std::error_code& error);

/// Makes a folder and any missing parents. One that exists is no error.
std::error_code make_folders(const std::string& path);
std::error_code make_hard_link(const std::string& existing, const std::string& path);
/// Removes a file or a symbolic link, if it can. Leaves a folder alone, even an empty one.
void try_remove_file(const std::string& path);
/// Gives `to` the permissions of `from`, if it can, but leaves it writable.
void try_copy_permissions(const std::string& from, const std::string& to);

/// Takes UTF-8, which MinGW's own conversion from a string reads as Latin-1. The result's string()
/// is UTF-8 again.
std::filesystem::path parse_path(std::string_view path);

/// A path within a folder. An absolute `inner` stays as it is.
inline std::string joined_path(std::string_view folder, std::string_view inner) {
  return (parse_path(folder) / parse_path(inner)).string();
}

/// The form of a path that std::fstream can open.
std::filesystem::path path_for_streams(const std::string& path);

}  // namespace ferrule::os
