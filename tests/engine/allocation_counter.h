#pragma once

#include <cstddef>
#include <optional>

#include "base/function_ref.h"

namespace ferrule::testing {

/// How often operator new is called, on any thread, while `action` runs. The call of the number
/// `failing`, counted from 0, finds no memory.
size_t count_allocations(FunctionRef<void()> action, std::optional<size_t> failing = {});

}  // namespace ferrule::testing
