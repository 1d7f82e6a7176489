#pragma once

#include <mutex>

namespace ferrule::engine {

/// Locks the one mutex that guards what engines keep between runs. Hold it only to move pointers.
/// A fork waits for it, so a child never finds it held by a thread that the child does not have.
[[nodiscard]] std::unique_lock<std::mutex> brief_lock();

}  // namespace ferrule::engine
