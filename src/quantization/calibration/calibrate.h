// Calibration: deciding each layer's precision on samples. The browser module leaves this folder
// out.
#pragma once

#include <memory>
#include <optional>

#include "quantization/policy/policy.h"
#include "runtime/backend.h"

namespace ferrule::quantization {

struct CalibrationTask {
  /// calibrate() needs it simplified, with its nodes named, and does not change it.
  ir::Graph& graph;
  /// With the budget and the callbacks.
  const BuildOptions& options;
  Policy policy;
  /// Null if the device lacks the precision.
  std::shared_ptr<const runtime::Backend> backend;
  std::shared_ptr<const runtime::Backend> fp32_backend;
  Shapes usual_shapes;
  ThreadPool& pool;
  /// Checked against the model, and not batched.
  std::vector<Values> samples;

  void show_progress(const char* stage, size_t done, size_t total) const {
    if (options.callbacks.progress) options.callbacks.progress(stage, done, total);
  }
};

/// Improves on default_decisions(), and measures the result. Throws for samples that cannot be run,
/// and for a budget that can be met only with every layer in fp32.
Decisions calibrate(const CalibrationTask& task, const Decisions& defaults);

}  // namespace ferrule::quantization
