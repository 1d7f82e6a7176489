// The nodes that quantize or round, where two models that agree but for the last bits can still
// diverge.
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
  /// The places of its operands and results among the graph's outputs. Those omitted have none.
  std::vector<size_t> operands;
  std::vector<size_t> results;
};

/// By the name of the first result.
using Roundings = std::map<std::string, Rounding>;

/// Adds the operands and results of each rounding to the graph's outputs. Its facts must be set.
Roundings expose_roundings(ir::Graph& graph);

/// For each rounding that the original has too, makes the readers of its results read new inputs
/// instead. Returns, for each new input in order, the place among the original's outputs to feed
/// it from. The other roundings are taken out of `own`.
std::vector<size_t> feed_roundings(ir::Graph& graph, Roundings& own, const Roundings& original);

}  // namespace ferrule::tools
