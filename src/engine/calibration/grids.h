// Calibration for int8.
#pragma once

#include "engine/calibration/trials.h"

namespace ferrule::engine {

/// Watches the narrow layers' inputs on these samples, and sets their decisions' grids, exponents
/// and shifts. Layers that share an input get the same grid and exponents.
void choose_grids(const Trials& trials, const SampleNumbers& samples, Decisions& decisions);

}  // namespace ferrule::engine
