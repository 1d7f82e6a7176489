// From a model as read to a graph that is ready for a device.
#pragma once

#include <map>
#include <span>
#include <string>

#include "engine/signature.h"

namespace ferrule::engine {

/// A copy of the model's graph with its functions inlined, sorted, and without what no output
/// needs. Its inputs are those that have no default, and then those with one that `fed` names; the
/// other defaults are constants.
ir::GraphPtr working_graph(const ir::Model& model, std::span<const std::string> fed = {});

/// How many nodes use each operator, as "Name" or "domain::Name", subgraphs included.
std::map<std::string, size_t> count_operators(const ir::Graph& graph,
                                              bool only_unsupported = false);

/// Throws an Unsupported error that lists every operator of the graph that does not exist.
void require_supported(const ir::Graph& graph);

/// Checks a working graph's operators against their schemas, and sets its inputs' facts.
void check_graph(ir::Graph& graph, const Signature& signature);

/// The size of a graph's distinct constants: initializers and attributes, subgraphs included.
size_t weight_bytes(const ir::Graph& graph);

/// Gives `graph` its own copies of the constants that lie in the memory that `model` was read from.
void detach_constants(ir::Graph& graph, const ir::Model& model);

}  // namespace ferrule::engine
