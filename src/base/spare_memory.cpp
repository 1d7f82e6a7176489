#include "base/spare_memory.h"

#include <array>
#include <atomic>

namespace ferrule {
namespace {

/// These are atomics, not guarded by a lock, so that they stay usable in the child of a fork.
/// Setting `owner` claims a slot. Whoever removes the block then releases it.
struct SpareSlot {
  std::atomic<const SpareMemory*> owner{nullptr};
  std::atomic<uint64_t> bytes{0};
  std::atomic<SpareBlock*> block{nullptr};

  std::unique_ptr<SpareBlock> remove() {
    std::unique_ptr<SpareBlock> removed(block.exchange(nullptr));
    if (removed) owner = nullptr;
    return removed;
  }
};

std::array<SpareSlot, 128> spare_slots;

}  // namespace

void SpareMemory::keep(std::unique_ptr<SpareBlock> block) {
  for (SpareSlot& slot : spare_slots) {
    const SpareMemory* nobody = nullptr;
    if (!slot.owner.compare_exchange_strong(nobody, this)) continue;
    slot.bytes = block->bytes;
    slot.block = block.release();
    return;
  }
}

std::unique_ptr<SpareBlock> SpareMemory::take(uint64_t bytes) {
  for (SpareSlot& slot : spare_slots) {
    if (slot.owner != this || slot.bytes != bytes) continue;
    // The slot may have been emptied and filled again since it was looked at.
    std::unique_ptr<SpareBlock> block = slot.remove();
    if (block && block->bytes == bytes) return block;
  }
  return nullptr;
}

void SpareMemory::clear() {
  for (SpareSlot& slot : spare_slots) {
    if (slot.owner == this) slot.remove();
  }
}

uint64_t SpareMemory::held_bytes() const {
  uint64_t bytes = 0;
  for (const SpareSlot& slot : spare_slots) bytes += slot.owner == this ? slot.bytes.load() : 0;
  return bytes;
}

void SpareMemory::clear_all() {
  for (SpareSlot& slot : spare_slots) slot.remove();
}

}  // namespace ferrule
