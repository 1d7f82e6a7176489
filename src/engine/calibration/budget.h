// The search for the layers that must stay wide.
#pragma once

#include "engine/calibration/trials.h"

namespace ferrule::engine {

/// Makes the most sensitive layers wide, until the task's budget holds on every sample. Throws,
/// with the best that can be had, if that would leave none narrow.
void widen_sensitive_layers(const Trials& trials, Decisions& decisions);

}  // namespace ferrule::engine
