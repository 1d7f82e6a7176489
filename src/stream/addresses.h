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

/// Without file:// before it.
std::string local_path(const std::string& source);

/// Without a password, token or key.
std::string public_name(const std::string& source);

/// The JPEG and PNG files in a folder, in order of their names with numbers by value.
std::vector<std::string> pictures_in(const std::string& folder);

/// In lower case, with its dot.
std::string extension_of(const std::string& path);
bool is_picture_name(const std::string& path);

/// What a video is called until it is whole.
std::string partial_name(std::string video);

bool is_standard_output(const std::string& path);

}  // namespace ferrule::stream
