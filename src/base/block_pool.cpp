#include "base/block_pool.h"

#include <algorithm>
#include <list>
#include <mutex>

namespace ferrule {

struct BlockPool::Spares {
  struct Block {
    std::shared_ptr<void> memory;
    uint64_t size = 0;
  };
  /// Blocks are spliced between the lists, so that returning one never allocates and cannot fail.
  using Blocks = std::list<Block>;

  std::mutex mutex;
  Blocks free;
  Blocks lent;
};

BlockPool::BlockPool(Allocate allocate_block)
    : allocate_(std::move(allocate_block)), spares_(std::make_shared<Spares>()) {}

std::shared_ptr<void> BlockPool::take(uint64_t bytes) {
  Spares::Blocks::iterator block;
  {
    const std::scoped_lock lock(spares_->mutex);
    Spares::Blocks& free = spares_->free;
    block = std::ranges::find_if(free, [&](const auto& spare) { return spare.size >= bytes; });
    if (block == free.end()) {
      if (!free.empty()) free.pop_back();
      block = free.insert(free.end(), {allocate_(std::max<uint64_t>(bytes, 1)), bytes});
    }
    spares_->lent.splice(spares_->lent.end(), free, block);
  }
  return {block->memory.get(), [spares = spares_, block](void*) {
            const std::scoped_lock lock(spares->mutex);
            // Reuse this block first, since it is the likeliest to be in cache.
            spares->free.splice(spares->free.begin(), spares->lent, block);
          }};
}

}  // namespace ferrule
