// As std::latch, which in MinGW's libstdc++ 12 can miss its wake-up and wait for ever.
#pragma once

#include <condition_variable>
#include <mutex>

namespace ferrule::testing {

class Latch {
 public:
  explicit Latch(int count) : count_(count) {}

  void count_down() {
    const std::scoped_lock lock(mutex_);
    if (--count_ == 0) is_open_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    is_open_.wait(lock, [&] { return count_ <= 0; });
  }

  void arrive_and_wait() {
    count_down();
    wait();
  }

 private:
  int count_;
  std::mutex mutex_;
  std::condition_variable is_open_;
};

}  // namespace ferrule::testing
