#include "pipeline/frame_queue.h"

#include <algorithm>

namespace ferrule::stream {

size_t FrameQueue::add_lane(size_t capacity) {
  lanes_.push_back({capacity});
  return lanes_.size() - 1;
}

bool FrameQueue::push(size_t lane, Frame frame, bool may_drop) {
  std::unique_lock lock(mutex_);
  Lane& own = lanes_[lane];
  const auto oldest_live = [&] {
    return std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.lane == lane && may_be_dropped(entry.frame);
    });
  };
  has_room_.wait(lock, [&] {
    return is_abandoned_ || own.size < own.capacity ||
           (may_drop && oldest_live() != entries_.end());
  });
  if (is_abandoned_) return true;
  const bool has_room = own.size < own.capacity;
  if (has_room) {
    ++own.size;
  } else {
    entries_.erase(oldest_live());
  }
  entries_.push_back({lane, std::move(frame)});
  depth_.total += std::ssize(entries_);
  ++depth_.samples;
  depth_.most = std::max<int64_t>(depth_.most, std::ssize(entries_));
  lock.unlock();
  has_frames_.notify_one();
  return has_room;
}

bool FrameQueue::is_full(size_t lane) const {
  const std::scoped_lock lock(mutex_);
  return !is_abandoned_ && lanes_[lane].size == lanes_[lane].capacity;
}

void FrameQueue::close_lane() {
  const std::scoped_lock lock(mutex_);
  ++closed_lanes_;
  has_frames_.notify_all();
}

std::optional<Frame> FrameQueue::pop(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  has_frames_.wait_until(lock, deadline, [&] { return !entries_.empty() || has_ended(); });
  if (entries_.empty()) return std::nullopt;
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  --lanes_[entry.lane].size;
  lock.unlock();
  has_room_.notify_all();
  return std::move(entry.frame);
}

void FrameQueue::abandon() {
  const std::scoped_lock lock(mutex_);
  is_abandoned_ = true;
  entries_.clear();
  has_frames_.notify_all();
  has_room_.notify_all();
}

bool FrameQueue::is_abandoned() const {
  const std::scoped_lock lock(mutex_);
  return is_abandoned_;
}

bool FrameQueue::is_over() const {
  const std::scoped_lock lock(mutex_);
  return entries_.empty() && has_ended();
}

FrameQueue::Depth FrameQueue::depth() const {
  const std::scoped_lock lock(mutex_);
  return depth_;
}

}  // namespace ferrule::stream
