// Checking that a model is still correct after a size is freed, by inferring its shapes at a second
// size.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/analysis.h"
#include "tools/sizes/size_change.h"

namespace ferrule::tools {

/// Why a model would be wrong at a new size.
struct SizeFault {
  /// Names the first node at fault. Empty if there is none.
  std::string reason;
  /// The nodes that run at the new size but may have the old size built in. An unnamed node is
  /// listed by its output. Empty if some node is certainly wrong, because `keep` would not help
  /// then.
  std::vector<std::string> suspects;
};

/// Compares a model at the size that it was exported for with the same model at another size. Shape
/// inference must succeed at both. Skips the nodes whose name, or first output's name, is in
/// `keep`.
SizeFault find_stale_size(const Analysis& at_old, const Analysis& at_new, SizeChange change,
                          const std::set<std::string>& keep);

}  // namespace ferrule::tools
