#pragma once

#include "cuda/steps/steps.h"
#include "ops/fused/elementwise.h"

namespace ferrule::cuda {

/// A formula for the kernel, with a view of `walk` for each input. Nothing if it is too large.
std::optional<Formula> device_formula(const ops::Formula& terms, const Walk& walk);

}  // namespace ferrule::cuda
