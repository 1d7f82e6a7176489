// Working out what it takes to free a size of an input.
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
  /// The axis that was asked for, and the fixed axes of other inputs that go with it.
  std::vector<InputAxis> axes;
  NewTargets targets;
};

/// The edits after which the model follows a new size on an axis, which is to be called `name`
/// (empty for no name). Throws, naming the node, if a second size shows that it might not. `keep`
/// has the nodes that are right as they stand, by their names or their first outputs'.
Freeing plan_freeing(const ir::Model& model, const InputAxis& wanted, const std::string& name,
                     const std::set<std::string>& keep);

}  // namespace ferrule::tools
