// Surviving a library that reports a failure by calling abort().
#pragma once

#include "base/function_ref.h"

namespace ferrule::os {

/// Runs `call`, and returns false if it aborts on this thread. No destructor within the call is
/// then run, so it should be one call of a C function. An abort on another thread ends the process.
bool survives_abort(FunctionRef<void()> call);

}  // namespace ferrule::os
