// The build's self-check: compares a step on the device with the same step on the CPU.
#pragma once

#include <span>
#include <vector>

#include "backends/gpu/backend.h"

namespace ferrule::gpu {

/// How far one step's result may be from the CPU's, as a fraction of its largest magnitude.
double tolerance(Precision precision);

/// Throws a Device error unless the CPU computes `results` from the same operands. Operands that
/// are constants are in `constants`, and the others in `operands`. All three lists are indexed by
/// the node's positions, and have empty entries where they do not apply.
void check_step(const ir::Node& node, const std::vector<Value>& operands,
                const std::vector<ir::ConstantPtr>& constants, std::span<const Value> results,
                const Backend& backend, ThreadPool& pool);

}  // namespace ferrule::gpu
