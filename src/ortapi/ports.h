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
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> overridable_initializers;
  std::vector<Port> outputs;
};

/// The types and shapes that the engine has inferred. Where it could not, the model's declarations
/// fill in, because programs size their buffers from these. `model` is null for an engine file.
Ports ports_of(const Engine& engine, const ir::Model* model);

}  // namespace ferrule::ortapi
