// The layout of Hugging Face's cache, where each arrow is a symbolic link:
//
//   REPOSITORY/snapshots/REVISION/NAME -> REPOSITORY/blobs/ETAG -> blobs/PREFIX/HASH
//
// The second link leads into a store that all repositories share. Only some files have it.
#pragma once

#include <string>

namespace ferrule::onnx {

/// Whether both paths lead through the blobs of one repository, and `path` ends there or in the
/// shared store of that repository's cache.
bool is_in_same_cached_repository(const std::string& path, const std::string& model_path);

}  // namespace ferrule::onnx
