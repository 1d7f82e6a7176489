#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "runtime/backend.h"

namespace ferrule::cpu {

/// runtime::Backend::lower for one instruction set.
void lower_graph(ir::Graph& graph, const Kernels& kernels, DataType half_type, Team& team,
                 const runtime::LowerOptions& options);

}  // namespace ferrule::cpu
