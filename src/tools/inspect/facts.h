// Shape inference on a model's own tensors, without rewriting the model.
#pragma once

#include <span>
#include <string>

#include "engine/signature.h"

namespace ferrule::tools {

/// A copy of the model's graph, with its functions inlined and with types and shapes inferred from
/// `signature`, in subgraphs too. The outputs of an invalid or unsupported node stay unknown.
/// Inputs with defaults count as constants, except those listed in `fed`.
ir::GraphPtr graph_with_facts(const ir::Model& model, const engine::Signature& signature,
                              std::span<const std::string> fed);

}  // namespace ferrule::tools
