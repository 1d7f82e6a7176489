#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace ferrule::runtime {

/// Memory for tensors with data-dependent shapes. Large blocks are reused once nothing refers to
/// them, since a fresh block costs a page fault for every page.
class DynamicMemory {
 public:
  std::shared_ptr<void> take(uint64_t bytes);
  /// Frees the blocks that have not been taken since the last call.
  void trim();
  void clear() { blocks_.clear(); }
  uint64_t held_bytes() const;

 private:
  struct Block {
    std::shared_ptr<void> memory;
    uint64_t bytes;
    bool taken_lately;
  };
  std::vector<Block> blocks_;
};

}  // namespace ferrule::runtime
