#pragma once

#include <cstdint>
#include <memory>

namespace ferrule::runtime {

/// Memory for the outputs that a run allocates. A large block comes back when the caller lets go of
/// it, on any thread, since a fresh one costs a page fault for every page. No more is kept than the
/// last run took.
class OutputMemory {
 public:
  OutputMemory();

  std::shared_ptr<void> take(uint64_t bytes);
  /// Frees the blocks that the run did not take.
  void finish_run();
  void clear();
  uint64_t held_bytes() const;

 private:
  struct Spares;

  std::shared_ptr<Spares> spares_;
  int64_t taken_ = 0;
  bool is_keeping_ = false;  ///< If not, a run of small outputs need not look for blocks.
};

}  // namespace ferrule::runtime
