// Finding indices, bounds and windows that an exporter worked out from an input's size.
//
// A file does not say whether the 9 of x[:, :9] was written as 9 or as length - 1. These checks
// take a number for the second kind only where it would be a strange one to write.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace ferrule::tools {

/// The size that a model was exported for, and the one that it is tried at.
struct SizeChange {
  int64_t before;
  int64_t after;
};

/// Whether a node picks, splits, pools or averages an axis by numbers that fit only the old size.
/// The two arguments are the same node, with the facts of each size.
bool has_stale_positions(const ir::Node& at_old, const ir::Node& at_new, SizeChange change);

}  // namespace ferrule::tools
