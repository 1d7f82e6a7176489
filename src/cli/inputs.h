// Inputs from files, and made-up ones.
#pragma once

#include "cli/arguments.h"
#include "engine/core.h"

namespace ferrule::cli {

/// A shape for each input that has no default: as `given`, which must fit, else as in
/// `usual`, else a plausible guess. Free sizes of one name come out equal where they can.
Shapes choose_shapes(const engine::Signature& signature, const Shapes& given, const Shapes& usual);

/// Seeded content that most models accept: floats in [0, 1), masks of ones, and small integers.
Value random_value(const ValueInfo& input, const Shape& shape);

/// The inputs that --input names and, if `fill` is set, made-up ones for the rest.
Values gather_inputs(const engine::Core& core, const Arguments& arguments, bool fill);

/// Calls `run`. If it fails on inputs of which some are made up, the error says how to steer them.
void run_with_advice(const Values& inputs, bool some_are_made_up, FunctionRef<void()> run);

/// The shapes of those that are tensors.
Shapes shapes_of(const Values& values);

}  // namespace ferrule::cli
