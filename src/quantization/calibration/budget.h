// Mixed precision: the search for the layers that must stay in fp32.
#pragma once

#include "quantization/calibration/trials.h"

namespace ferrule::quantization {

/// Keeps the most sensitive layers in fp32, until the task's budget holds on every sample. If that
/// would leave none in reduced precision, throws an error that gives the least error possible.
void keep_sensitive_layers_in_fp32(const Trials& trials, Decisions& decisions);

}  // namespace ferrule::quantization
