// Finding indices, bounds and windows that an exporter computed from an input's size.
//
// A file does not say whether the 3 of x[:, :3] was written as 3 or as length // 4. So only
// positions at the ends of an axis are assumed to be right for any length.
#pragma once

#include "tools/sizes/size_change.h"

namespace ferrule::tools {

/// Whether a node picks, splits, pads or pools an axis by numbers that may fit only the old size.
/// The two arguments are the same node, with the facts of each size.
bool has_stale_positions(const ir::Node& at_old, const ir::Node& at_new, SizeChange change);

}  // namespace ferrule::tools
