#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "ferrule/stream.h"
#include "pipeline/clock.h"

namespace ferrule::stream {

inline bool may_be_dropped(const Frame& frame) {
  return frame.source->is_live && !frame.source->is_buffered;
}

/// The frames that wait at one input port, in the order of their coming. Each sender has a lane
/// with a capacity of its own, so that a fast one cannot crowd out the others.
class FrameQueue {
 public:
  struct Depth {
    int64_t total = 0;
    int64_t samples = 0;
    int64_t most = 0;
  };

  /// Before any thread uses the queue.
  size_t add_lane(size_t capacity);
  bool has_lanes() const { return !lanes_.empty(); }

  /// If the lane is full, waits or, if `may_drop`, drops its oldest live frame and returns false.
  bool push(size_t lane, Frame frame, bool may_drop);
  bool is_full(size_t lane) const;
  /// One of the senders has ended.
  void close_lane();

  /// Empty at the deadline, and once is_over().
  std::optional<Frame> pop(Clock::time_point deadline);
  /// Its receiver has ended, or must: frames are discarded from now on, and nobody waits.
  void abandon();

  bool is_abandoned() const;
  /// Whether no frame can come out any more.
  bool is_over() const;
  Depth depth() const;

 private:
  struct Lane {
    size_t capacity;
    size_t size = 0;
  };
  struct Entry {
    size_t lane;
    Frame frame;
  };

  bool has_ended() const { return is_abandoned_ || closed_lanes_ == lanes_.size(); }

  mutable std::mutex mutex_;
  std::condition_variable has_frames_;
  std::condition_variable has_room_;
  std::vector<Lane> lanes_;
  std::deque<Entry> entries_;
  size_t closed_lanes_ = 0;
  bool is_abandoned_ = false;
  Depth depth_;
};

}  // namespace ferrule::stream
