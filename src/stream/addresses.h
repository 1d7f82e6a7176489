// What the names of sources and of outputs say about them.
#pragma once

#include <string>
#include <vector>

namespace ferrule::stream {

enum class SourceKind { Picture, Folder, VideoFile, Network, Camera };

/// Such as rtsp://host/path, as against a path.
bool is_address(const std::string& source);

/// A file is told by its content; one that cannot be read counts as video.
SourceKind kind_of(const std::string& source);

/// Without a password.
std::string public_name(const std::string& source);

/// The JPEG and PNG files in a folder, in order of their names with numbers by value.
std::vector<std::string> pictures_in(const std::string& folder);

/// In lower case, with its dot.
std::string extension_of(const std::string& path);
bool is_picture_name(const std::string& path);

/// Whether a path for annotate_stage() means a folder.
bool is_folder_name(const std::string& path);
/// Such a path, with {source} added if these sources would else be written to one file.
std::string annotation_path(const std::string& path, const std::vector<std::string>& sources);

/// Throws if `output` is one of the files that are read.
void check_not_read(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace ferrule::stream
