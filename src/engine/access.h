// The inside of the public classes, for the project's own front ends.
#pragma once

#include "engine/run/borrowed_runner.h"
#include "ferrule/engine.h"

namespace ferrule {

struct EngineAccess {
  static Engine build(engine::Source source, const BuildOptions& options);
  static Engine load(engine::Source source, const LoadOptions& options);
  static const engine::Core& core(const Engine& engine);
  /// One of the runners that Engine::run uses. The engine must outlive it.
  static engine::BorrowedRunner borrow(const Engine& engine);
  static engine::Runner& runner(const Context& context);
};

}  // namespace ferrule
