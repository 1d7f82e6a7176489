// When launches become a CUDA graph, and which graphs are kept.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/device.h"
#include "backends/cuda/notices.h"

namespace ferrule::cuda {

/// Launches that are the same each time, and have all run before.
class Replay {
 public:
  /// Queues them as one CUDA graph, which the first call captures, or else one by one.
  void run(Stream& stream, Notices& notices, FunctionRef<void()> launches);
  bool was_tried() const { return tries_ > 0; }

 private:
  std::unique_ptr<CudaGraph> graph_;
  int tries_ = 0;
};

/// Replays that use a caller's memory in place, each for one list of addresses.
class ReplaysByAddress {
 public:
  /// Null unless these addresses have come lately, since a graph costs as much as many runs. A
  /// caller whose addresses keep changing pays for a few graphs at most.
  Replay* find(std::span<const void* const> addresses);

 private:
  struct Entry {
    std::vector<const void*> addresses;
    Replay replay;
  };

  std::vector<Entry> entries_;  ///< The oldest first.
};

}  // namespace ferrule::cuda
