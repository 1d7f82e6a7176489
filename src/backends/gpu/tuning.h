// The parts of tuning that do not depend on which algorithms a back end has.
#pragma once

#include "backends/gpu/backend.h"

namespace ferrule::gpu {

/// Binds a lowered graph to the usual shapes, and calls `tune` for each step that is tunable.
/// `tune` stores its choice in the node's attributes, from which later bindings read it. Reports
/// progress, and names the node in any error. Does nothing if the usual shapes are not known.
void tune_steps(ir::Graph& graph, const Backend& backend, const runtime::LowerOptions& options,
                FunctionRef<void(ir::Node&, const DeviceStep&)> tune);

/// The seconds that `launch` takes as one of several in a row, because in a network each kernel
/// starts up while the previous one ends. A launch that is far slower than `best_so_far` is timed
/// only on its own.
double time_launch(Stream& stream, double best_so_far, FunctionRef<void()> launch);

}  // namespace ferrule::gpu
