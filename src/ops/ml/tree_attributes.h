// Reading the trees that ONNX's tree operators store in their attributes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/ml/forest.h"

namespace ferrule::ops {

/// The trees of a TreeEnsembleRegressor or TreeEnsembleClassifier. The names of the attributes that
/// hold the leaves' votes start with `votes`.
GrowingForest read_older_forest(const ir::Attributes& attributes, const std::string& votes,
                                int64_t targets);
/// The trees of a TreeEnsemble.
GrowingForest read_newer_forest(const ir::Attributes& attributes);

/// The attribute `name`, given either as a list or as a tensor.
std::vector<double> read_doubles(const ir::Attributes& attributes, const std::string& name);
/// Whether the attribute `name` is given as a float64 tensor.
bool has_doubles(const ir::Attributes& attributes, const std::string& name);

/// `number`, which is from the attribute `name`. Throws unless it is in [0, end).
int32_t in_range(int64_t number, int64_t end, std::string_view name);

}  // namespace ferrule::ops
