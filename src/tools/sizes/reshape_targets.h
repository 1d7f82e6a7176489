// Rewriting the target shapes of Reshape nodes so that they follow a freed input size.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace ferrule::tools {

struct NewTarget {
  /// The new target, if one -1 and some 0s (which copy a size) can express it. Otherwise empty.
  std::vector<int64_t> constant;
  /// If `constant` is empty: the old target has `rank` entries, and entry `axis` is scaled by the
  /// growth of axis `source_axis` of the tensor `source`, relative to `old_length`.
  size_t axis = 0;
  size_t rank = 0;
  std::string source;
  size_t source_axis = 0;
  int64_t old_length = 0;
};

/// Keyed by the name of each Reshape's output.
using NewTargets = std::map<std::string, NewTarget>;

/// New targets for the main graph's Reshapes that have the size being freed built in. `sample` is
/// the model with its free sizes fixed, and `freed` is the sample with only that size free. A
/// Reshape is left alone if it is unclear which entry should follow the size.
NewTargets freed_targets(const ir::Model& model, const ir::Model& sample, const ir::Model& freed);

/// Callbacks with which a graph's owner adds a tensor, or a node with one output. The new name
/// starts with `name`.
struct GraphAdditions {
  std::function<ir::Variable*(const std::string& name)> tensor;
  std::function<ir::Node*(const std::string& name, const std::string& op_type)> node;
};

/// Gives a Reshape, or a Gather that stands for one, its new target. The graph may then need
/// sorting.
void set_target(ir::Graph& graph, ir::Node& reshape, const NewTarget& target,
                const GraphAdditions& add);

}  // namespace ferrule::tools
