#include "backends/gpu/replay.h"

#include <algorithm>

#include "base/check.h"

namespace ferrule::gpu {

void Replay::run(Stream& stream, Notices& notices, FunctionRef<void()> launches) {
  // A capture is retried, because another thread breaks it by waiting for the whole device.
  constexpr int kMostTries = 3;
  if (graph_ || tries_ == kMostTries) return graph_ ? stream.replay(*graph_) : launches();
  ++tries_;
  try {
    graph_ = stream.capture(launches);
  } catch (const Error& error) {
    // If the capture was not the cause, the error comes again here.
    launches();
    if (tries_ < kMostTries) return;
    notices.say_once(fmt::format(
        "a CUDA graph could not be captured, so kernels are launched one by one, which is slower "
        "({}). Another thread that waits for the whole device can cause this.",
        error.what()));
    return;
  }
  graph_ ? stream.replay(*graph_) : launches();
}

Replay* ReplaysByAddress::find(std::span<const Address> addresses) {
  constexpr size_t kMostEntries = 4;
  for (Entry& entry : entries_) {
    if (std::ranges::equal(entry.addresses, addresses)) return &entry.replay;
  }
  if (entries_.size() < kMostEntries) {
    entries_.emplace_back();
  } else {
    const auto unused = std::ranges::find_if(
        entries_, [](const Entry& entry) { return !entry.replay.was_tried(); });
    if (unused == entries_.end()) return nullptr;
    std::rotate(unused, unused + 1, entries_.end());
  }
  entries_.back().addresses.assign(addresses.begin(), addresses.end());
  return nullptr;
}

}  // namespace ferrule::gpu
