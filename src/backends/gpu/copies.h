// The steps that are one strided copy, which every Stream can run. Each returns null if it cannot
// express the node as such a copy.
#pragma once

#include "backends/gpu/step.h"

namespace ferrule::gpu {

StepPtr bind_transpose(const Binding& binding);
StepPtr bind_slice(const Binding& binding);
StepPtr bind_expand(const Binding& binding);
StepPtr bind_tile(const Binding& binding);
StepPtr bind_pad(const Binding& binding);

}  // namespace ferrule::gpu
