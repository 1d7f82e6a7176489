// Telling what a file holds, so that no result is written over an original.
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

/// Whether the file at this path is missing or empty; or else, for records, plain text, and for a
/// drawing, one that Ferrule drew.
bool may_replace(const std::string& path, OutputKind output);
/// Throws unless it is.
void refuse_other_kind(const std::string& path, OutputKind output);

/// What a model is read from, as far as it can be read.
struct ModelParts {
  std::vector<std::string> weights;
  bool is_json = false;
};

ModelParts parts_of(const std::string& model);

}  // namespace ferrule::stream
