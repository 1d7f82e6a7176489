// An engine's inputs, outputs and steps, in the form of the JavaScript API's types.
#pragma once

#include "core/values.h"
#include "ferrule/profile.h"

namespace ferrule::web {

Json describe_engine(const Engine& engine);
Json describe_step(const Step& step);

}  // namespace ferrule::web
