#include "runtime/dynamic_memory.h"

#include "base/memory.h"

namespace ferrule::runtime {

std::shared_ptr<void> DynamicMemory::take(uint64_t bytes) {
  constexpr size_t kSmallest = size_t{32} << 10;
  constexpr size_t kMostBlocks = 256;
  if (bytes < kSmallest) return allocate(bytes);
  Block* best = nullptr;
  for (Block& block : blocks_) {
    if (block.memory.use_count() == 1 && block.bytes >= bytes && block.bytes / 2 <= bytes &&
        (best == nullptr || block.bytes < best->bytes)) {
      best = &block;
    }
  }
  if (best != nullptr) {
    best->taken_lately = true;
    return best->memory;
  }
  // Sizes that keep growing, as a loop's state may, would otherwise pile up.
  std::erase_if(blocks_, [&](const Block& block) {
    return block.memory.use_count() == 1 && block.bytes < bytes && block.bytes > bytes / 8 * 7;
  });
  if (blocks_.size() == kMostBlocks) return allocate(bytes);
  return blocks_.emplace_back(Block{allocate(bytes), bytes, true}).memory;
}

void DynamicMemory::trim() {
  std::erase_if(blocks_, [](const Block& block) { return !block.taken_lately; });
  for (Block& block : blocks_) block.taken_lately = false;
}

uint64_t DynamicMemory::held_bytes() const {
  uint64_t bytes = 0;
  for (const Block& block : blocks_) bytes += block.bytes;
  return bytes;
}

}  // namespace ferrule::runtime
