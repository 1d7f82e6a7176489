// What a model's file says for people, which the reader keeps among the uninterpreted fields.
#pragma once

#include <cstdint>
#include <string>

#include "graph/model.h"

namespace ferrule::onnx {

struct Notes {
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
};

Notes notes_of(const ir::Model& model);

}  // namespace ferrule::onnx
