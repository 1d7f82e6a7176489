// Questions about one path. These do not use std::filesystem, which the browser module leaves out.
#pragma once

#include <string>
#include <string_view>
#include <system_error>

namespace ferrule::os {

/// The absolute path, with symbolic links resolved and "/" as its separator. Empty on failure,
/// which `error` explains.
std::string real_path(const std::string& path, std::error_code& error);
bool is_symbolic_link(const std::string& path);

/// Why the process may not write to this existing file or folder; no error if it may.
std::error_code write_access_error(const std::string& path);

/// Whether the path is the system's name for standard output, such as /dev/stdout.
bool names_standard_output(const std::string& path);
/// Whether a file of this name would be a device in every folder, as "nul.npy" is on Windows.
bool names_device(std::string_view file_name);
/// Whether the path names a camera, such as /dev/video0, even one that is unplugged.
bool names_camera(const std::string& path);

/// Natural sort order, as in a file manager: "frame2" comes before "frame10".
bool is_naturally_before(const std::string& a, const std::string& b);

/// Whether the file has an extended attribute with this name and value.
bool has_attribute(const std::string& path, const char* name, std::string_view value);
/// Does nothing on a file system without extended attributes.
void try_set_attribute(const std::string& path, const char* name, std::string_view value);

}  // namespace ferrule::os
