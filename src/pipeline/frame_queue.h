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

/// The FIFO queue of frames at one input port. Each sender has a lane with its own capacity, so
/// that a fast sender cannot crowd out the others.
class FrameQueue {
 public:
  struct Depth {
    int64_t total = 0;
    int64_t samples = 0;
    int64_t most = 0;
  };

  /// Call before any thread uses the queue.
  size_t add_lane(size_t capacity);
  bool has_lanes() const { return !lanes_.empty(); }

  /// If the lane is full, this waits. With `may_drop`, it instead drops the lane's oldest live
  /// frame and returns false.
  bool push(size_t lane, Frame frame, bool may_drop);
  bool is_full(size_t lane) const;
  /// Call when one of the senders has ended.
  void close_lane();

  /// Empty at the deadline, and once is_over().
  std::optional<Frame> pop(Clock::time_point deadline);
  /// Call when the receiver has ended or must end. Frames are then discarded, and nobody blocks.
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
