#pragma once

#include <cstddef>

#include "base/function_ref.h"

namespace ferrule::testing {

/// How often operator new is called, on any thread, while `action` runs.
size_t count_allocations(FunctionRef<void()> action);

}  // namespace ferrule::testing
