// What can be worked out about a model's own tensors, without rewriting it.
#pragma once

#include <span>
#include <string>

#include "engine/signature.h"

namespace ferrule::tools {

/// A copy of the model's graph, with its functions inlined, in which each variable of each subgraph
/// has the fact that follows from `signature`. What an invalid or unknown node makes is unknown.
/// Inputs with defaults are constants, but for those that `fed` names.
ir::GraphPtr graph_with_facts(const ir::Model& model, const engine::Signature& signature,
                              std::span<const std::string> fed);

}  // namespace ferrule::tools
