// An engine's inputs, outputs and steps, in the form of the JavaScript API's types.
#pragma once

#include "core/values.h"
#include "ferrule/engine.h"
#include "runtime/executor.h"

namespace ferrule::web {

Json describe(const Engine& engine);
Json describe(const runtime::StepReport& step);

}  // namespace ferrule::web
