// What a lower precision does to the time of a run on the first sample.
#pragma once

#include <utility>

#include "quantization/calibration/trials.h"

namespace ferrule::quantization {

/// Keeps in fp32 the layers that are clearly faster so, if that speeds up the whole run.
void keep_slower_layers_in_fp32(const Trials& trials, Decisions& decisions);

/// Whether the program is slower than fp32 by more than the noise of timing.
bool is_slower_than_float(const Trials& trials, const runtime::Program& program);

/// The seconds of the program's fastest run, and of the float32 program's.
std::pair<double, double> time_beside_float(const Trials& trials, const runtime::Program& program);

/// The share of the program's FLOPs that run in reduced precision.
double narrow_share(const Trials& trials, const runtime::Program& program);

}  // namespace ferrule::quantization
