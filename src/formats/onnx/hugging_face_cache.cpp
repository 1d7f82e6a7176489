#include "formats/onnx/hugging_face_cache.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/files.h"
#include "base/os/folders.h"
#include "base/os/paths.h"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

/// The real folder of each symbolic link on the way to a file, followed by the file's own folder.
/// Empty if a link is broken.
std::vector<fs::path> folders_on_the_way(std::string path) {
  constexpr size_t kMostLinks = 40;
  std::vector<fs::path> folders;
  std::error_code error;
  while (!error && folders.size() <= kMostLinks) {
    folders.push_back(os::parse_path(os::real_path(folder_of(path), error)));
    if (error || !os::has_entry(path)) break;
    if (!os::is_symbolic_link(path)) return folders;
    path = os::joined_path(folders.back().string(), os::link_target(path));
  }
  return {};
}

}  // namespace

bool is_in_same_cached_repository(const std::string& path, const std::string& model_path) {
  const std::vector<fs::path> way = folders_on_the_way(path);
  return std::ranges::any_of(folders_on_the_way(model_path), [&](const fs::path& blobs) {
    if (blobs.filename() != "blobs" || std::ranges::find(way, blobs) == way.end()) return false;
    const fs::path store = blobs.parent_path().parent_path() / "blobs";
    return way.back() == blobs ||
           (way.back().parent_path() == store &&
            os::is_regular_file((store / ".huggingface-shared-blobs").string()));
  });
}

}  // namespace ferrule::onnx
