// Checking that a model follows a size that has been freed.
#pragma once

#include <string>

#include "tools/analysis.h"
#include "tools/stale_positions.h"

namespace ferrule::tools {

/// Compares the shapes of one model at the size that it was exported for, and at another. Both
/// must fit its operators. Returns how a node, which it names, still holds on to the old size;
/// empty if none does.
std::string find_stale_size(const Analysis& at_old, const Analysis& at_new, SizeChange change);

}  // namespace ferrule::tools
