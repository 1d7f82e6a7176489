// Which axes of a node's tensors must grow together.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace ferrule::tools {

/// Axes of one node's inputs and outputs that have one constant size. If each of the inputs' is
/// lengthened by repeating its last entry, then so is each of the outputs'.
struct Link {
  struct End {
    size_t operand;
    size_t axis;
  };
  enum class Kind : uint8_t {
    Plain,
    /// The axis of a softmax or the keys of an Attention, where the new entries need a mask.
    Masked,
    /// The sum in a product, where the new entries of the first input must be zeros.
    Summed,
  };

  std::vector<End> inputs;
  std::vector<End> outputs;
  Kind kind = Kind::Plain;
};

/// The links of a node whose facts are set. An axis that is in none must keep its size.
std::vector<Link> links_of(const ir::Node& node);

/// The Softmax over the last axis whose result this is, after steps that keep its zeros; or null.
const ir::Node* softmax_behind(const ir::Variable* weights);

}  // namespace ferrule::tools
