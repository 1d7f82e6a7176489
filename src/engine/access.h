// The inside of the public classes, for the library's own layers above the engine. Front ends use
// the public API instead.
#pragma once

#include "engine/run/borrowed_runner.h"
#include "ferrule/engine.h"

namespace ferrule {

struct EngineAccess {
  static Engine make(engine::Core core);
  static const engine::Core& core(const Engine& engine);
  /// One of the runners that Engine::run uses. The engine must outlive it.
  static engine::BorrowedRunner borrow(const Engine& engine);
  static engine::Runner& runner(const Context& context);
};

}  // namespace ferrule
