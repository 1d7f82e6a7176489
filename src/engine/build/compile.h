// From a model as read to a graph that is ready for a device.
#pragma once

#include <map>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "engine/precision/narrowing.h"
#include "engine/signature.h"
#include "runtime/backend.h"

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

/// Simplifies a working graph for the signature's inputs, and lowers it.
void compile(ir::Graph& graph, const Signature& signature, const runtime::Backend& backend,
             ThreadPool& pool, const runtime::LowerOptions& options = {});

/// For a lower precision, what comes before the back end's lowering is in two parts. The first
/// simplifies, so that the layers keep the model's names.
void simplify_for_narrowing(ir::Graph& graph, const Signature& signature);
/// The second is apply_decisions(), and returns what that does.
std::vector<std::string> narrow(ir::Graph& graph, const Narrowing& narrowing,
                                const Decisions& decisions);

/// The size of a graph's distinct constants: initializers and attributes, subgraphs included.
size_t weight_bytes(const ir::Graph& graph);

/// Gives `graph` its own copies of the constants that lie in the memory that `model` was read from.
void detach_constants(ir::Graph& graph, const ir::Model& model);

}  // namespace ferrule::engine
