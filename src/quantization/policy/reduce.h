// What a build in a reduced precision does to a graph before the back end lowers it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "quantization/calibration/calibrate.h"
#include "quantization/policy/model_precision.h"

namespace ferrule::quantization {

/// Simplifies the task's graph, whose input facts are set, and applies each layer's precision.
/// Empty `decisions` are made first: from `own` if it is set, else by calibration if the task has
/// samples. `model_name` and the back end's `target` are for notices.
void reduce_precision(const CalibrationTask& task, const std::optional<ModelPrecision>& own,
                      const std::string& model_name, const std::string& target,
                      Decisions& decisions);

/// The same for another working graph of a model that has its decisions. Those that fit no layer,
/// as when a layer's weights have become an input, are ignored.
void reduce_precision_again(ir::Graph& graph, const Policy& policy, const Decisions& decisions);

}  // namespace ferrule::quantization
