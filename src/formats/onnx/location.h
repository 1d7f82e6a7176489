#pragma once

#include <cstdint>
#include <string>

namespace ferrule::onnx {

/// Where a tensor's elements lie outside the model, in the layout of raw_data.
struct Location {
  std::string file;
  uint64_t offset = 0;
  uint64_t length = 0;
};

}  // namespace ferrule::onnx
