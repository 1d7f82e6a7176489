// Decides when launches are captured as a graph, and which graphs are kept.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/gpu/notices.h"

namespace ferrule::gpu {

/// A sequence of launches that is the same each time, and has run at least once.
class Replay {
 public:
  /// Queues the launches as one graph, which the first call captures. If the stream cannot capture
  /// them, queues them one by one.
  void run(Stream& stream, Notices& notices, FunctionRef<void()> launches);
  bool was_tried() const { return tries_ > 0; }

 private:
  std::unique_ptr<CapturedGraph> graph_;
  int tries_ = 0;
};

/// Replays that use a caller's memory in place, each for one list of addresses.
class ReplaysByAddress {
 public:
  /// Null unless these addresses were seen recently, since capturing a graph costs as much as many
  /// runs. A caller whose addresses keep changing pays for a few graphs at most.
  Replay* find(std::span<const Address> addresses);

 private:
  struct Entry {
    std::vector<Address> addresses;
    Replay replay;
  };

  std::vector<Entry> entries_;  ///< The oldest first.
};

}  // namespace ferrule::gpu
