// Padding a transformer's tokens.
#pragma once

#include <cstdint>
#include <map>

#include "graph/model.h"

namespace ferrule::tools {

struct Padded {
  ir::Model model;
  /// The new number of tokens for each old one. Empty if all were multiples already.
  std::map<int64_t, int64_t> sizes;
  size_t attention_layers = 0;
};

/// A simplified model with the same inputs and results, whose attention and the layers around it
/// work on a multiple of `multiple` tokens. The new tokens repeat the last one, so that they stay
/// finite, and no query attends to them. Throws if the model has no attention over a fixed number
/// of tokens.
Padded padded(const ir::Model& model, int64_t multiple);

}  // namespace ferrule::tools
