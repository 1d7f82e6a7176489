#pragma once

#include <string>
#include <unordered_map>

#include "base/files.h"
#include "formats/onnx/location.h"
#include "graph/constant.h"

namespace ferrule::onnx {

/// The files of weights beside a model, each read once.
///
/// A model must not be able to read other files of its user, so a location stays within the
/// model's folder. Links may also lead into the folder where the model's own file really is, and
/// to the other files of the model's repository in a Hugging Face cache.
class ExternalFiles {
 public:
  /// `model_path` is empty for a model that did not come from a file. If set, `find_file` replaces
  /// the file system and `open_file` replaces read_file().
  explicit ExternalFiles(std::string model_path, FileFinder find_file = {},
                         FileOpener open_file = {})
      : model_path_(std::move(model_path)),
        find_file_(std::move(find_file)),
        open_file_(std::move(open_file)) {}

  /// A whole file, with an owner for its bytes, or nothing if it does not exist. Throws if the file
  /// is outside the allowed folders or cannot be read.
  std::optional<Bytes> try_open(const std::string& name) const;
  /// The advice to give the user about a missing file.
  std::string_view remedy() const;

  /// Throws, naming the file, if it is outside the allowed folders, missing or too short.
  ir::Constant::Stored find(const Location& location);

 private:
  Bytes open(const std::string& name) const;
  bool is_unreachable() const { return model_path_.empty() && !find_file_; }

  std::string model_path_;
  FileFinder find_file_;
  FileOpener open_file_;
  std::unordered_map<std::string, Bytes> files_;
};

}  // namespace ferrule::onnx
