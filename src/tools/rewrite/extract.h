#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace ferrule::tools {

/// The part of a model that computes `outputs` (by default the model's own) from `inputs` and any
/// of the model's inputs that it also needs. `types` supplies the types that cannot be inferred.
ir::Model extract(const ir::Model& model, const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs,
                  const std::map<std::string, ir::Fact>& types = {});

}  // namespace ferrule::tools
