// Building a model into a program for one device and precision.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/build/devices.h"
#include "engine/file/engine_file.h"
#include "engine/file/source.h"
#include "runtime/report.h"

namespace ferrule::engine {

using ProgramPtr = std::shared_ptr<const runtime::Program>;

/// What an engine is made of. A build fills in the last three members, or a load takes them from
/// the engine file.
struct Built {
  Source source;
  std::shared_ptr<ThreadPool> pool;
  Target target;
  /// The options that are saved.
  BuildOptions options;

  Decisions decisions;
  Cache cache;
  /// Takes the inputs that have no default.
  ProgramPtr program;

  const Signature& signature() const { return cache.summary.signature; }
  /// What a run would do on inputs of these shapes, which must name every input.
  runtime::PlanReport plan(const Shapes& shapes) const;
};

/// Builds the source's model, keeping any decisions that are already there. Only the options of
/// `request` that are not saved are used.
void build_model(Built& built, const BuildOptions& request);

/// Throws if the largest shapes that the options allow need more than the workspace limit.
void check_largest_shapes(const Built& built, const Callbacks& callbacks);

/// Builds the model again, for runs that also feed these inputs that have a default.
ProgramPtr build_feeding(const Built& built, const std::vector<std::string>& fed);

}  // namespace ferrule::engine
