// The inside of the public classes, for the library's own layers above the engine. Front ends use
// the public API instead.
#pragma once

#include "engine/run/borrowed.h"
#include "engine/run/runner.h"
#include "ferrule/engine.h"

namespace ferrule {

namespace engine {
using BorrowedRunner = Borrowed<Runner>;
}

struct EngineAccess {
  static Engine make(engine::Built built);
  static const engine::Core& core(const Engine& engine);
  /// One of the runners that Engine::run uses. The engine must outlive it.
  static engine::BorrowedRunner borrow(const Engine& engine);
  static engine::Runner& runner(const Context& context);
};

}  // namespace ferrule
