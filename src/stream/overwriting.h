// Telling what a file holds, so that no result is written over a file of another kind.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

enum class OutputKind : uint8_t { Records, Picture, Video };

/// Whether the file at this path is missing, empty, plain text or of the output's own kind.
bool may_replace(const std::string& path, OutputKind output);
/// Throws unless it is.
void refuse_other_kind(const std::string& path, OutputKind output);

}  // namespace ferrule::stream
