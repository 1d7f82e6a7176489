// Telling what a file holds by its first bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::cli {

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

}  // namespace ferrule::cli
