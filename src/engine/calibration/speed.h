// What a lower precision does to the time of a run on the first sample.
#pragma once

#include <utility>

#include "engine/calibration/trials.h"

namespace ferrule::engine {

/// Makes wide the layers that are clearly faster in float32, if that speeds the whole run up.
void widen_slower_layers(const Trials& trials, Decisions& decisions);

/// Whether it is so by more than timing can get wrong.
bool is_slower_than_float(const Trials& trials, const runtime::Program& program);

/// The seconds of the program's fastest run, and of the float32 program's.
std::pair<double, double> time_beside_float(const Trials& trials, const runtime::Program& program);

/// The share of the program's arithmetic that its narrow steps do.
double narrow_share(const Trials& trials, const runtime::Program& program);

}  // namespace ferrule::engine
