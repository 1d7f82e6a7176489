#include "runtime/output_memory.h"

#include <atomic>
#include <utility>

#include "base/memory.h"
#include "base/spare_memory.h"

namespace ferrule::runtime {

struct OutputMemory::Spares {
  SpareMemory blocks;
  std::atomic<int64_t> room{0};  ///< The bytes that may still come back before the next run ends.
};

OutputMemory::OutputMemory() : spares_(std::make_shared<Spares>()) {}

std::shared_ptr<void> OutputMemory::take(uint64_t bytes) {
  // The heap reuses smaller blocks itself, and larger ones are too much to keep.
  constexpr uint64_t kSmallest = uint64_t{2} << 20;
  constexpr uint64_t kLargest = uint64_t{256} << 20;
  if (bytes < kSmallest || bytes > kLargest) return allocate(bytes);
  std::unique_ptr<SpareBlock> block = spares_->blocks.take(bytes);
  if (!block) block = std::make_unique<SpareBlock>(SpareBlock{allocate(bytes), bytes});
  taken_ += static_cast<int64_t>(bytes);
  const std::shared_ptr<SpareBlock> lent(block.release(),
                                         [home = std::weak_ptr(spares_)](SpareBlock* done) {
                                           std::unique_ptr<SpareBlock> returned(done);
                                           const std::shared_ptr<Spares> spares = home.lock();
                                           if (!spares) return;
                                           const auto size = static_cast<int64_t>(returned->bytes);
                                           if (spares->room.fetch_sub(size) >= size)
                                             spares->blocks.keep(std::move(returned));
                                         });
  return {lent, lent->memory.get()};
}

void OutputMemory::finish_run() {
  if (taken_ == 0 && !is_keeping_) return;
  clear();
  is_keeping_ = taken_ > 0;
  spares_->room = std::exchange(taken_, 0);
}

void OutputMemory::clear() {
  spares_->room = 0;
  spares_->blocks.clear();
}

uint64_t OutputMemory::held_bytes() const { return is_keeping_ ? spares_->blocks.held_bytes() : 0; }

}  // namespace ferrule::runtime
