// The reference interpreter, which runs one node at a time on reference kernels. It does the
// constant folding, and is the oracle for every faster path.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ferrule/value.h"
#include "graph/graph.h"

namespace ferrule::ops {

using Watcher = std::function<void(const ir::Variable&, const Value&)>;

/// Runs one node on its inputs and then its captures (null where omitted). Errors name the node.
std::vector<Value> evaluate(const ir::Node& node, std::span<const Value* const> operands);

/// Runs a sorted graph on one value for each input. An empty value selects the input's default, if
/// it has one. The results may share memory with the inputs and the graph's constants. `watcher` is
/// shown the outputs of each node of this graph, and they do not change afterwards.
std::vector<Value> interpret(const ir::Graph& graph, std::span<const Value> inputs,
                             std::span<const Value* const> captures = {},
                             const Watcher& watcher = {});

}  // namespace ferrule::ops
