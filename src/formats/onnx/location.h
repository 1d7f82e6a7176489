#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/files.h"

namespace ferrule::onnx {

/// Where a tensor's elements lie outside the model, in the layout of raw_data.
struct Location {
  std::string file;
  uint64_t offset = 0;
  uint64_t length = 0;
};

/// Gives the content of a file, by its path from the model's folder; nothing if there is none.
using FileFinder = std::function<std::optional<Bytes>(const std::string& name)>;

/// Returns the content of an existing file, given its full path, as read_file() does.
using FileOpener = std::function<Bytes(const std::string& path)>;

}  // namespace ferrule::onnx
