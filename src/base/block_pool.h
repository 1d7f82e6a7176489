#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/memory.h"

namespace ferrule {

/// A pool of reusable memory blocks. A block returns to the pool when its last reference is
/// dropped, which may happen on any thread and even after the pool is destroyed. The pool never
/// holds more blocks than were once in use together.
class BlockPool {
 public:
  using Allocate = std::function<std::shared_ptr<void>(uint64_t)>;
  explicit BlockPool(Allocate allocate_block = allocate);

  /// Returns uninitialised memory. Thread-safe.
  std::shared_ptr<void> take(uint64_t bytes);

 private:
  struct Spares;
  Allocate allocate_;
  std::shared_ptr<Spares> spares_;
};

}  // namespace ferrule
