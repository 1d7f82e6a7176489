// A model's human-readable notes, which the reader keeps among the uninterpreted fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "graph/model.h"

namespace ferrule::onnx {

struct Notes {
  std::string domain;
  std::string description;
  std::string graph_description;
  std::optional<int64_t> version;
};

Notes notes_of(const ir::Model& model);

}  // namespace ferrule::onnx
