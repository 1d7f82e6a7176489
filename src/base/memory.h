// Aligned memory. Sizes have 64 bits even on 32-bit targets, so that they cannot overflow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace ferrule {

/// The size of a cache line, and of the largest SIMD register.
constexpr size_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment. Large blocks bypass the heap, and use huge pages
/// where the system has them. Throws a Limit error if memory runs out or the memory limit would be
/// exceeded.
std::shared_ptr<void> allocate(uint64_t bytes);

/// The same for long-lived memory that is used repeatedly, such as an arena or weights. The size
/// may be rounded up by as much as 2 MiB, so that the whole block lies in huge pages.
std::shared_ptr<void> allocate_lasting(uint64_t bytes);
/// What that rounds a size up to.
uint64_t lasting_size(uint64_t bytes);

/// Carves long-lived allocations out of large blocks, so that small ones get huge pages too. Each
/// allocation keeps its block alive.
class Slabs {
 public:
  /// `expected` estimates the total bytes of all calls.
  std::shared_ptr<void> take(uint64_t bytes, uint64_t expected);

 private:
  std::shared_ptr<void> block_;
  size_t size_ = 0;
  size_t used_ = 0;
};

/// A bump allocator for temporary memory, which is all released at once. It keeps its blocks, so a
/// repeated series of requests allocates nothing.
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
