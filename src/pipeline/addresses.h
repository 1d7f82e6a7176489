// What the names of sources and of outputs say about them.
#pragma once

#include <string>

#include "ferrule/stream.h"

namespace ferrule::stream {

enum class SourceKind { Picture, Folder, VideoFile, Network, Camera };

struct GivenSource {
  /// Empty unless the user gave one.
  std::string name;
  /// Or a path, without file:// before it.
  std::string address;
};

/// Takes NAME=ADDRESS apart. A path that exists, or an address, is never split at its own "=".
GivenSource split_source(const std::string& source);

/// The same source, with its name, where a relative path starts from `folder`.
std::string source_from(const std::string& folder, const std::string& source);

/// Such as rtsp://host/path, as against a path.
bool is_address(const std::string& source);

/// A file is told by its content; one that cannot be read counts as video.
SourceKind kind_of(const std::string& source);

/// Without file:// before it.
std::string local_path(const std::string& source);

/// Throws if results are to go to an address, which would else be taken for a path.
void refuse_address(const std::string& output);

/// In lower case, with its dot.
std::string extension_of(const std::string& path);
/// Of any format, whether it can be read or not.
bool is_picture_name(const std::string& path);
/// The formats in which pictures are written.
bool is_jpeg_or_png_name(const std::string& path);

/// What a video is called until it is whole.
std::string partial_name(std::string video);

bool is_standard_output(const std::string& path);

}  // namespace ferrule::stream
