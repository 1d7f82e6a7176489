// Deciding each layer's precision on samples. The browser's module leaves this folder out.
#pragma once

#include <memory>
#include <optional>

#include "engine/precision/narrowing.h"
#include "engine/signature.h"
#include "runtime/backend.h"

namespace ferrule::engine {

struct CalibrationTask {
  /// As simplify_for_narrowing() leaves it. It is not changed.
  ir::Graph& graph;
  const Signature& signature;
  /// With the samples, the budget and the callbacks.
  const BuildOptions& options;
  Narrowing narrowing;
  /// Null if the device lacks the precision.
  std::shared_ptr<const runtime::Backend> narrow_backend;
  std::shared_ptr<const runtime::Backend> float_backend;
  Shapes usual_shapes;
  ThreadPool& pool;

  void show_progress(const char* stage, size_t done, size_t total) const {
    if (options.callbacks.progress) options.callbacks.progress(stage, done, total);
  }
};

/// Improves on plain_decisions(), and measures the result. Throws for samples that cannot be used,
/// and for a budget that no narrow layer meets.
Decisions calibrate(const CalibrationTask& task, const Decisions& plain);

}  // namespace ferrule::engine
