// Aligned memory. Sizes have 64 bits even where addresses have 32, so that none wraps round.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace ferrule {

/// A cache line, and the widest vector.
constexpr size_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment. Large blocks come straight from the system, in huge
/// pages where it has them, and go straight back. Throws a Limit error if there is not enough, or
/// the memory limit has no room.
std::shared_ptr<void> allocate(uint64_t bytes);

/// The same for memory that is kept and used over and over, as an arena or weights are. It may take
/// up to two megabytes more, to lie wholly in huge pages.
std::shared_ptr<void> allocate_lasting(uint64_t bytes);

/// Hands out lasting memory in parts of large blocks, so that small parts get huge pages too. Each
/// part keeps its block alive.
class Slabs {
 public:
  /// `expected` is roughly what will be taken in all.
  std::shared_ptr<void> take(uint64_t bytes, uint64_t expected);

 private:
  std::shared_ptr<void> block_;
  size_t size_ = 0;
  size_t used_ = 0;
};

/// Temporary memory that is handed out in order and taken back all at once. It keeps what it has
/// grown to, so a repeated series of requests allocates nothing.
class Scratch {
 public:
  /// Uninitialised memory, aligned to kAlignment and valid until reset().
  void* take(uint64_t bytes);
  void reset();

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t size = 0;
  };
  std::vector<Block> blocks_;
  size_t current_ = 0;
  size_t used_ = 0;
};

}  // namespace ferrule
