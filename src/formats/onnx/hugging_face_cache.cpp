#include "formats/onnx/hugging_face_cache.h"

#include <algorithm>
#include <filesystem>
#include <vector>

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

/// The real folder of each symbolic link on the way to a file, followed by the file's own folder.
/// Empty if a link is broken.
std::vector<fs::path> folders_on_the_way(fs::path path) {
  constexpr size_t kMostLinks = 40;
  std::vector<fs::path> folders;
  std::error_code error;
  while (!error && folders.size() <= kMostLinks) {
    folders.push_back(fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error));
    if (error) break;
    if (!fs::is_symlink(path, error) && !error) return folders;
    path = folders.back() / fs::read_symlink(path, error);
  }
  return {};
}

}  // namespace

bool is_in_same_cached_repository(const std::string& path, const std::string& model_path) {
  const std::vector<fs::path> way = folders_on_the_way(path);
  return std::ranges::any_of(folders_on_the_way(model_path), [&](const fs::path& blobs) {
    if (blobs.filename() != "blobs" || std::ranges::find(way, blobs) == way.end()) return false;
    const fs::path store = blobs.parent_path().parent_path() / "blobs";
    std::error_code not_there;
    return way.back() == blobs ||
           (way.back().parent_path() == store &&
            fs::is_regular_file(store / ".huggingface-shared-blobs", not_there));
  });
}

}  // namespace ferrule::onnx
