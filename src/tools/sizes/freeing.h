// Planning the edits that free a fixed input size, that is, make the axis dynamic.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/model.h"
#include "tools/sizes/reshape_targets.h"

namespace ferrule::tools {

struct InputAxis {
  std::string input;
  size_t axis = 0;

  bool operator==(const InputAxis&) const = default;
};

struct Freeing {
  /// The requested axis, and the fixed axes of other inputs that must be freed with it.
  std::vector<InputAxis> axes;
  NewTargets targets;
};

/// The edits that let the model take any size on an axis. The axis is to be called `name`, which
/// may be empty. Throws, naming the node, if trying a second size shows that the result might be
/// wrong. `keep` lists the nodes that the user says are correct at any size, by node name or first
/// output name.
Freeing plan_freeing(const ir::Model& model, const InputAxis& wanted, const std::string& name,
                     const std::set<std::string>& keep);

}  // namespace ferrule::tools
