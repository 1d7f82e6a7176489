#pragma once

#include <mutex>

namespace ferrule::engine {

/// Locks the global mutex that guards the state that engines keep between runs. Hold it only to
/// move pointers. A fork waits for the mutex, so that a child process never inherits it locked.
[[nodiscard]] std::unique_lock<std::mutex> brief_lock();

}  // namespace ferrule::engine
