// Which axes of a node's tensors must be padded together.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace ferrule::tools {

/// Axes of one node's inputs and outputs that share a constant size. Padding all the input axes by
/// repeating their last entry pads the output axes in the same way.
struct Link {
  struct End {
    size_t operand;
    size_t axis;
  };
  enum class Kind : uint8_t {
    Ordinary,
    /// A softmax axis or an Attention's keys. The padding must be masked.
    Masked,
    /// The inner axis of a MatMul. The first input's padding must be zeros.
    Summed,
  };

  std::vector<End> inputs;
  std::vector<End> outputs;
  Kind kind = Kind::Ordinary;
};

/// The links of a node whose shapes are inferred. An axis that is in no link cannot be padded.
std::vector<Link> links_of(const ir::Node& node);

/// The last-axis Softmax that produces `weights`, looking through nodes that preserve its zeros.
/// Null if there is none.
const ir::Node* softmax_behind(const ir::Variable* weights);

}  // namespace ferrule::tools
