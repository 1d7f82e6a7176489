// A "rounding" is a node that quantizes or rounds. Two models that differ only in the last bits of
// a value can diverge there.
//
// A value that falls on the other side of a tie changes by a whole quantization step, which later
// layers spread. So a comparison checks each rounding's inputs, and then lets both sides continue
// from the same result.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace ferrule::tools {

struct Rounding {
  std::string op_type;
  /// What is known of its first result.
  ir::Fact fact;
  /// The indices of its operands and results among the graph's outputs. Omitted ones are skipped.
  std::vector<size_t> operands;
  std::vector<size_t> results;
};

/// Keyed by the name of the node's first result.
using Roundings = std::map<std::string, Rounding>;

/// Adds each rounding's operands and results to the graph's outputs. Shapes must be inferred first.
Roundings expose_roundings(ir::Graph& graph);

/// Replaces the results of each rounding that is also in `original` by new graph inputs. Returns,
/// for each new input in order, the index of the original model's output that should feed it. The
/// other roundings are erased from `own`.
std::vector<size_t> feed_roundings(ir::Graph& graph, Roundings& own, const Roundings& original);

}  // namespace ferrule::tools
