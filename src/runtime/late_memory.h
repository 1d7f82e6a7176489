#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace ferrule::runtime {

/// Memory for late tensors. Large blocks are used again once nothing refers to them, since fresh
/// ones cost a page fault for every page.
class LateMemory {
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
