// Classifying the strings that name sources and outputs: paths and URLs. uriparser is not used,
// because camera URLs are typed with raw "@", "#", "/" or "%" in the password. It rejects most of
// those, and takes the user name for the host in others, so it could not tell which part is secret.
#pragma once

#include <string>

#include "ferrule/stream.h"

namespace ferrule::stream {

enum class SourceKind { Picture, Folder, VideoFile, Network, Camera };

inline bool is_file(SourceKind kind) {
  return kind == SourceKind::VideoFile || kind == SourceKind::Picture;
}

struct GivenSource {
  /// Empty unless the user gave one.
  std::string name;
  /// A URL, or a path without "file://" before it.
  std::string address;
};

/// Splits NAME=ADDRESS. An existing path, or a URL, is never split at an "=" of its own.
GivenSource split_source(const std::string& source);

/// Resolves a source's relative path against `folder`, and keeps any NAME= before it.
std::string source_from(const std::string& folder, const std::string& source);

/// A file is classified by its content. One that cannot be read counts as video.
SourceKind kind_of(const std::string& source);

/// Removes any "file://" prefix.
std::string local_path(const std::string& source);

/// Throws if the output is a URL, which would otherwise be taken for a path.
void refuse_address(const std::string& output);

/// The extension in lower case, with its dot.
std::string extension_of(const std::string& path);
/// Equal for two names that a file system which ignores case, such as NTFS or exFAT, takes for one.
std::string without_case(const std::string& name);
/// Whether the extension is that of any picture format, even one that cannot be read.
bool is_picture_name(const std::string& path);
/// The formats in which pictures are written.
bool is_jpeg_or_png_name(const std::string& path);

/// The temporary name of a video that is still being written.
std::string partial_name(std::string video);

}  // namespace ferrule::stream
