#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace ferrule::tools {

/// The part of a model that computes `outputs` (if none, the model's own) from `inputs`, and from
/// those of the model's inputs that it needs besides. `types` say what cannot be worked out.
ir::Model extract(const ir::Model& model, const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs,
                  const std::map<std::string, ir::Fact>& types = {});

}  // namespace ferrule::tools
