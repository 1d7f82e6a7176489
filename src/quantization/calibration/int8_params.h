// Calibration for int8.
#pragma once

#include "quantization/calibration/trials.h"

namespace ferrule::quantization {

/// Observes the int8 layers' inputs on these samples, and sets each decision's input parameters,
/// smoothing scales and bias correction. Layers that share an input get the same parameters and
/// smoothing scales.
void choose_int8_params(const Trials& trials, const SampleNumbers& samples, Decisions& decisions);

}  // namespace ferrule::quantization
