#pragma once

#include "cpu/kernels/kernels.h"
#include "runtime/backend.h"

namespace ferrule::cpu {

/// runtime::Backend::lower for one instruction set.
void lower_graph(ir::Graph& graph, const Kernels& kernels, Team& team,
                 runtime::Backend::Progress progress);

}  // namespace ferrule::cpu
