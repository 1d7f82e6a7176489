#include "formats/onnx/external_data.h"

#include <array>
#include <climits>
#include <cstdlib>

#include "base/check.h"
#include "formats/identify.h"

namespace ferrule::onnx {
namespace {

/// Empty if there is no such file.
std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) == nullptr ? "" : resolved.data();
}

bool lies_in(const std::string& path, const std::string& folder) {
  return !folder.empty() && path.starts_with(folder == "/" ? folder : folder + "/");
}

/// Whether a path, going by its text alone, starts at the root or ever climbs above its start.
bool climbs_out(std::string_view path) {
  if (path.starts_with('/')) return true;
  int depth = 0;
  while (!path.empty() && depth >= 0) {
    const std::string_view part = path.substr(0, path.find('/'));
    if (!part.empty() && part != ".") depth += part == ".." ? -1 : 1;
    path.remove_prefix(std::min(part.size() + 1, path.size()));
  }
  return depth < 0;
}

}  // namespace

Bytes ExternalFiles::open(const std::string& name) const {
  if (model_path_.empty()) {
    fail(ErrorKind::File,
         "its data is in the file \"{}\", which a model given as bytes cannot reach: load the "
         "model from its path",
         name);
  }
  const std::string folder = folder_of(model_path_);
  const std::string path = folder + "/" + name;
  const std::string real = real_path(path);
  const std::string real_model = real_path(model_path_);
  if (climbs_out(name) || (!real.empty() && !lies_in(real, real_path(folder)) &&
                           (real_model.empty() || !lies_in(real, folder_of(real_model))))) {
    fail(ErrorKind::InvalidModel,
         "its external data \"{}\" lies outside the model's folder, which is not allowed: keep the "
         "file beside the model",
         name);
  }
  Bytes bytes;
  try {
    bytes = map_file(path);
  } catch (const Error& error) {
    fail(error.kind(), "its external data is missing ({}): put \"{}\" beside the model",
         error.what(), name);
  }
  // A pointer may well be longer than a small tensor, so the length alone would not catch it.
  if (is_lfs_pointer(bytes.span)) {
    fail(ErrorKind::InvalidModel, "its external data \"{}\" is {}", path,
         identify_foreign(bytes.span).value_or(""));
  }
  return bytes;
}

ir::Constant::Stored ExternalFiles::find(const Location& location) {
  auto found = files_.find(location.file);
  if (found == files_.end()) found = files_.emplace(location.file, open(location.file)).first;
  const auto& [span, owner] = found->second;
  if (location.offset > span.size() || location.length > span.size() - location.offset) {
    fail(ErrorKind::InvalidModel,
         "its external data \"{}\" is cut off: {} bytes are needed at offset {}, but the file has "
         "only {}; download or export it again",
         location.file, location.length, location.offset, span.size());
  }
  return {span.subspan(location.offset, location.length), owner};
}

}  // namespace ferrule::onnx
