// Sharing a large elementwise reference kernel between threads.
#pragma once

#include <span>
#include <vector>

#include "runtime/program.h"

namespace ferrule::runtime {

/// Runs the instruction's reference kernel on slices of its tensors, if it is elementwise and large
/// enough; otherwise does nothing and returns false. `scratch` grows to one for each slice.
bool run_in_slices(const Program::Instruction& instruction, std::span<const Value* const> operands,
                   std::span<Value* const> outputs, std::vector<Scratch>& scratch, Team& team);

}  // namespace ferrule::runtime
