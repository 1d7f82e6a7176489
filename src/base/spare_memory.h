// Large blocks that nothing uses, but that their owner hopes to use again. They count towards the
// memory limit, and are freed before it refuses anything.
#pragma once

#include <cstdint>
#include <memory>

namespace ferrule {

struct SpareBlock {
  std::shared_ptr<void> memory;
  uint64_t bytes;
};

/// One owner's blocks. Any thread may call its functions.
class SpareMemory {
 public:
  SpareMemory() = default;
  SpareMemory(const SpareMemory&) = delete;
  SpareMemory& operator=(const SpareMemory&) = delete;
  ~SpareMemory() { clear(); }

  /// Frees the block instead if the process has too many.
  void keep(std::unique_ptr<SpareBlock> block);
  /// A block of exactly this size, or null.
  std::unique_ptr<SpareBlock> take(uint64_t bytes);
  void clear();
  uint64_t held_bytes() const;

  /// Frees the blocks of every owner.
  static void clear_all();
};

}  // namespace ferrule
