// save_model() of writer.h.
//
// Two files cannot be replaced atomically. So the weights are first written under a name that no
// model uses, and renaming the model that refers to them commits the save. Only then is the old
// data file unused: the new one takes over its name by a hard link, and the model is rewritten to
// refer to that name.

#include <unordered_map>

#include "base/check.h"
#include "base/os/folders.h"
#include "base/os/locked_folder.h"
#include "base/os/paths.h"
#include "base/shapes.h"
#include "formats/onnx/data_files.h"
#include "formats/onnx/writer.h"

namespace ferrule::onnx {
namespace {

void write_and_commit(AtomicFile& file, const ir::Model& model, const WriteOptions& options = {}) {
  write_model(model, [&](std::span<const std::byte> piece) { file.write(piece); }, options);
  file.commit();
}

/// Makes an empty file with the permissions of the weights that it replaces, if there are any, so
/// that private weights stay private.
void create_like_old_weights(const std::string& data_path, const std::string& path) {
  write_file(data_path, {});
  for (const std::string& old : {usual_data_path(path), path}) {
    if (!os::is_regular_file(old)) continue;
    os::try_copy_permissions(old, data_path);
    return;
  }
}

class TwoFileSave {
 public:
  TwoFileSave(const ir::Model& model, const std::string& path)
      : model_(model), path_(path), folder_(folder_of(path)) {}

  void run() {
    check_writable(path_);
    remove_unused_data_files(path_);
    AtomicFile file(path_);
    const std::string usual = usual_data_path(path_);
    const bool is_first =
        !os::has_entry(path_) && !os::has_entry(usual) && !is_named_by_a_model(usual);
    const std::string data_path = is_first ? usual : unique_data_path(path_);
    try {
      write_weights(data_path);
      write_and_commit(file, model_, naming(data_path));
    } catch (...) {
      os::try_remove_file(data_path);
      throw;
    }
    folder_.sync();
    if (!is_first && may_take(usual)) move_weights(data_path, usual);
    remove_unused_data_files(path_);
  }

 private:
  void write_weights(const std::string& data_path) {
    std::optional<AtomicFile> data;
    const auto store = [&](const ir::ConstantPtr& constant) {
      if (!data) {
        if (data_path != usual_data_path(path_)) create_like_old_weights(data_path, path_);
        data.emplace(data_path);
      }
      // Aligned weights can be used where they lie.
      constexpr int64_t kWeightAlignment = 64;
      const auto end = static_cast<int64_t>(data->size());
      data->write(bytes_of(std::string(round_up(end, kWeightAlignment) - end, '\0')));
      const Bytes bytes = raw_data(constant);
      locations_[constant.get()] = {"", data->size(), bytes.span.size()};
      data->write(bytes.span);
      return Location();
    };
    write_model(model_, [](std::span<const std::byte>) {}, {.store = store});
    if (data) data->commit();
    folder_.sync();
  }

  WriteOptions naming(const std::string& data_path) const {
    const std::string name(file_name_of(data_path));
    return {.store = [this, name](const ir::ConstantPtr& constant) {
      Location location = locations_.at(constant.get());
      location.file = name;
      return location;
    }};
  }

  bool may_take(const std::string& usual) const {
    // If the model is a symbolic link, its target's folder may hold a data file of the usual name,
    // which would then be loaded instead.
    return os::is_regular_file(path_) && !os::is_symbolic_link(path_) &&
           (!os::has_entry(usual) || !os::write_access_error(usual)) && !is_named_by_a_model(usual);
  }

  /// The save is already complete when this is called, and stays valid if any step here fails.
  void move_weights(const std::string& from, const std::string& to) const {
    os::try_remove_file(to);
    if (os::make_hard_link(from, to)) return;
    folder_.sync();
    try {
      AtomicFile file(path_);
      write_and_commit(file, model_, naming(to));
    } catch (const Error&) {
      os::try_remove_file(to);
    }
    folder_.sync();
  }

  const ir::Model& model_;
  const std::string& path_;
  os::LockedFolder folder_;
  std::unordered_map<const ir::Constant*, Location> locations_;
};

}  // namespace

void save_model(const ir::Model& model, const std::string& path, bool external_data) {
  if (external_data || serialized_size(model) > INT32_MAX) {
    TwoFileSave(model, path).run();
    return;
  }
  const bool replaces = os::is_regular_file(path);
  AtomicFile file(path);
  write_and_commit(file, model);
  if (!replaces || !has_unique_data_files(path)) return;
  const os::LockedFolder folder(folder_of(path));
  folder.sync();
  remove_unused_data_files(path);
}

}  // namespace ferrule::onnx
