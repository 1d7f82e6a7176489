#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/memory.h"

namespace ferrule {

/// Hands out blocks of memory, and takes each back when its last user lets go, on any thread and
/// even after the pool is gone. It never holds more blocks than were once in use together.
class BlockPool {
 public:
  using Allocate = std::function<std::shared_ptr<void>(uint64_t)>;
  explicit BlockPool(Allocate allocate_block = allocate);

  /// Uninitialised. Thread-safe.
  std::shared_ptr<void> take(uint64_t bytes);

 private:
  struct Spares;
  Allocate allocate_;
  std::shared_ptr<Spares> spares_;
};

}  // namespace ferrule
