#include "runtime/output_memory.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "base/memory.h"

namespace ferrule::runtime {

struct OutputMemory::Spares {
  struct Block {
    std::shared_ptr<void> memory;
    uint64_t bytes;
  };
  /// Blocks move between lists, which cannot fail in a destructor.
  using Blocks = std::list<Block>;

  Blocks take(uint64_t bytes) {
    const std::scoped_lock lock(mutex);
    Blocks taken;
    const auto found = std::ranges::find(blocks, bytes, &Block::bytes);
    if (found != blocks.end()) taken.splice(taken.end(), blocks, found);
    return taken;
  }

  void give_back(Blocks& one) {
    const std::scoped_lock lock(mutex);
    if (one.front().bytes > room) return;
    room -= one.front().bytes;
    blocks.splice(blocks.end(), one);
  }

  void reset(uint64_t bytes) {
    const std::scoped_lock lock(mutex);
    blocks.clear();
    room = bytes;
  }

  std::mutex mutex;
  Blocks blocks;
  uint64_t room = 0;  ///< The bytes that may still come back before the next run ends.
};

OutputMemory::OutputMemory() : spares_(std::make_shared<Spares>()) {}

std::shared_ptr<void> OutputMemory::take(uint64_t bytes) {
  // The heap reuses smaller blocks itself, and larger ones are too much to keep.
  constexpr uint64_t kSmallest = uint64_t{2} << 20;
  constexpr uint64_t kLargest = uint64_t{256} << 20;
  if (bytes < kSmallest || bytes > kLargest) return allocate(bytes);
  Spares::Blocks one = spares_->take(bytes);
  if (one.empty()) {
    // The shapes may have changed, and the spare blocks count towards the memory limit.
    clear();
    one.push_back({allocate(bytes), bytes});
  }
  taken_ += bytes;
  void* start = one.front().memory.get();
  return {start, [one = std::move(one), home = std::weak_ptr(spares_)](void*) mutable {
            if (const std::shared_ptr<Spares> spares = home.lock()) spares->give_back(one);
            one.clear();
          }};
}

void OutputMemory::finish_run() {
  if (taken_ > 0 || is_keeping_) spares_->reset(taken_);
  is_keeping_ = std::exchange(taken_, 0) > 0;
}

void OutputMemory::clear() { spares_->reset(0); }

uint64_t OutputMemory::held_bytes() const {
  const std::scoped_lock lock(spares_->mutex);
  uint64_t bytes = 0;
  for (const Spares::Block& block : spares_->blocks) bytes += block.bytes;
  return bytes;
}

}  // namespace ferrule::runtime
