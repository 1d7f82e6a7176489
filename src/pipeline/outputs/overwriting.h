// Detects a file's type by its content, so that no result overwrites an original.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::stream {

enum class FileKind : uint8_t {
  None,  ///< Missing, empty, or no regular file.
  Text,
  Onnx,
  Engine,
  OtherModel,
  Arrays,
  Picture,
  Video,
  Unknown,  ///< Binary data without a known signature, such as a model's weights; or unreadable.
};

FileKind kind_of_file(const std::string& path);

/// Words that follow "it is", such as "a video".
std::string_view describe(FileKind kind);

enum class OutputKind : uint8_t { Records, Drawing };

/// Whether an output may overwrite this path. A missing or empty file always may be. Records may
/// also replace plain text, and a drawing may replace one that Ferrule drew.
bool may_replace(const std::string& path, OutputKind output);
/// Throws unless may_replace().
void refuse_other_kind(const std::string& path, OutputKind output);

/// The files that a model is read from, as far as the model can be parsed.
struct ModelParts {
  std::vector<std::string> weights;
  bool is_json = false;
};

ModelParts parts_of(const std::string& model);

}  // namespace ferrule::stream
