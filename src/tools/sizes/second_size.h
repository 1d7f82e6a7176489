// Checking that a model follows a size that has been freed.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/analysis.h"
#include "tools/sizes/size_change.h"

namespace ferrule::tools {

/// Why a model would not follow a new size.
struct SizeFault {
  /// Names the first node at fault. Empty if there is none.
  std::string reason;
  /// The nodes that run at the new size, but may hold the old one. A nameless one goes by its
  /// output. Empty if one is plainly wrong at the new size, so that keeping it is no remedy.
  std::vector<std::string> suspects;
};

/// Compares one model at the size that it was exported for, and at another. Both must fit its
/// operators. It passes over the nodes whose name, or first output's name, is in `keep`.
SizeFault find_stale_size(const Analysis& at_old, const Analysis& at_new, SizeChange change,
                          const std::set<std::string>& keep);

}  // namespace ferrule::tools
