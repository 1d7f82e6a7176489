#include "formats/onnx/external_data.h"

#include <system_error>
#include "base/check.h"
#include "base/os/paths.h"
#include "base/os/system.h"
#include "base/read_only_file.h"
#include "formats/identify.h"
#include "formats/onnx/hugging_face_cache.h"

namespace ferrule::onnx {
namespace {

/// Empty if there is no such file.
std::string real_path(const std::string& path) {
  std::error_code ignored;
  return os::real_path(path, ignored);
}

bool lies_in(const std::string& path, const std::string& folder) {
  return !folder.empty() && path.starts_with(folder.ends_with('/') ? folder : folder + "/");
}

/// Whether a path is absolute, or climbs above its starting folder through "..". Looks only at the
/// text.
bool climbs_out(std::string_view path) {
  if (path.find_first_of(os::kSeparators) == 0 || os::starts_with_drive(path)) return true;
  int depth = 0;
  while (!path.empty() && depth >= 0) {
    const std::string_view part = path.substr(0, path.find_first_of(os::kSeparators));
    if (!part.empty() && part != ".") depth += part == ".." ? -1 : 1;
    path.remove_prefix(std::min(part.size() + 1, path.size()));
  }
  return depth < 0;
}

/// Whether symbolic links lead an existing file outside both the model's folder and the folder that
/// the model's own link points to.
bool leads_out(const std::string& real, const std::string& model_path) {
  const std::string real_model = real_path(model_path);
  return !lies_in(real, real_path(folder_of(model_path))) &&
         (real_model.empty() || !lies_in(real, folder_of(real_model)));
}

}  // namespace

std::optional<Bytes> ExternalFiles::try_open(const std::string& name) const {
  if (is_unreachable()) return std::nullopt;
  const std::string path = find_file_ ? name : folder_of(model_path_) + "/" + name;
  std::error_code error;
  const std::string real = find_file_ ? "" : os::real_path(path, error);
  const bool is_missing =
      error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
  if (climbs_out(name) || (!real.empty() && leads_out(real, model_path_) &&
                           !is_in_same_cached_repository(path, model_path_))) {
    fail(ErrorKind::InvalidModel,
         "its external data \"{}\" lies outside the model's folder, which is not allowed: keep the "
         "file beside the model",
         name);
  }
  if (is_missing) return std::nullopt;
  std::optional<Bytes> bytes = find_file_   ? find_file_(name)
                               : open_file_ ? open_file_(path)
                                            : read_file(path);
  if (!bytes) return std::nullopt;
  // A Git LFS pointer can be longer than a small tensor, so a length check alone would miss it.
  if (is_lfs_pointer(bytes->span)) {
    fail(ErrorKind::InvalidModel, "its external data \"{}\" is {}", path,
         identify_foreign(bytes->span).value_or(""));
  }
  return bytes->owner ? bytes : Bytes::copy_of(bytes->span);
}

std::string_view ExternalFiles::remedy() const {
  return is_unreachable()
             ? "a model given as bytes cannot reach other files, so load the model from its path"
             : "put it beside the model";
}

Bytes ExternalFiles::open(const std::string& name) const {
  if (std::optional<Bytes> bytes = try_open(name)) return *bytes;
  if (is_unreachable()) {
    fail(ErrorKind::File,
         "its data is in the file \"{}\", which a model given as bytes cannot reach: load the "
         "model from its path",
         name);
  }
  fail(ErrorKind::File, "its external data is missing: put \"{}\" beside the model", name);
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
