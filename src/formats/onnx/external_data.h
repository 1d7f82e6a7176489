#pragma once

#include <string>
#include <unordered_map>

#include "base/files.h"
#include "formats/onnx/location.h"
#include "graph/constant.h"

namespace ferrule::onnx {

/// The files of weights beside a model, each mapped once.
///
/// A model must not be able to read other files of its user, so a location stays within the
/// model's folder. Links may also lead into the folder where the model's own file really is, which
/// is how Hugging Face's cache is laid out.
class ExternalFiles {
 public:
  /// The path is empty for a model that did not come from a file.
  explicit ExternalFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  /// Throws, naming the file, if it is out of bounds, missing or too short.
  ir::Constant::Stored find(const Location& location);

 private:
  Bytes open(const std::string& name) const;

  std::string model_path_;
  std::unordered_map<std::string, Bytes> files_;
};

}  // namespace ferrule::onnx
