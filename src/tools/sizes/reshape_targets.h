// Making the targets of Reshapes follow a size that is freed.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace ferrule::tools {

struct NewTarget {
  /// Where one -1 and some 0s can say it; otherwise empty. A 0 copies a size.
  std::vector<int64_t> constant;
  /// Otherwise entry `axis` of the old target's `rank` is scaled by how much an axis of the tensor
  /// `source` has grown from `old_length`.
  size_t axis = 0;
  size_t rank = 0;
  std::string source;
  size_t source_axis = 0;
  int64_t old_length = 0;
};

/// By the names of the Reshapes' outputs.
using NewTargets = std::map<std::string, NewTarget>;

/// New targets for the main graph's Reshapes that hold a size which is to be freed. `sample` is
/// the model with its free sizes fixed, and `freed` is the sample with that one size free. Where it
/// is not plain which entry follows the size, a Reshape is left alone.
NewTargets freed_targets(const ir::Model& model, const ir::Model& sample, const ir::Model& freed);

/// How a graph's owner adds a tensor, or a node with one output, whose name starts with `name`.
struct GraphAdditions {
  std::function<ir::Variable*(const std::string& name)> tensor;
  std::function<ir::Node*(const std::string& name, const std::string& op_type)> node;
};

/// Gives a Reshape, or a Gather that stands for one, its new target. The graph may then need
/// sorting.
void set_target(ir::Graph& graph, ir::Node& reshape, const NewTarget& target,
                const GraphAdditions& add);

}  // namespace ferrule::tools
