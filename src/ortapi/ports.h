// A session's inputs and outputs, as programs expect them to be described.
#pragma once

#include <string>
#include <vector>

#include "ferrule/engine.h"
#include "graph/model.h"

namespace ferrule::ortapi {

struct Port {
  std::string name;
  ValueType type;
  std::string denotation;
  /// No node reads it, and it is no output. Not known for an engine file.
  bool is_unused = false;
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> overridable_initializers;
  std::vector<Port> outputs;
};

/// What the engine has worked out and, where that leaves something open, what the model declares:
/// programs size their buffers by it. `model` is null for an engine file.
Ports ports_of(const Engine& engine, const ir::Model* model);

}  // namespace ferrule::ortapi
