// Aligned memory.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace ferrule {

/// A cache line, and the widest vector.
constexpr size_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment. Large blocks come straight from the system, in huge
/// pages where it has them, and go straight back. Throws a Limit error if there is not enough.
std::shared_ptr<void> allocate(size_t bytes);

/// Temporary memory that is handed out in order and taken back all at once. It keeps what it has
/// grown to, so a repeated series of requests allocates nothing.
class Scratch {
 public:
  /// Uninitialised memory, aligned to kAlignment and valid until reset().
  void* take(size_t bytes);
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
