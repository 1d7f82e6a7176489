#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace ferrule {

/// Threads that share the work of one caller at a time. They start on first use, spin between the
/// loops of one Team, sleep soon after it ends, and start afresh in the child of a fork.
class ThreadPool {
 public:
  /// `threads` counts the caller, so 1 starts none.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

 private:
  friend class Team;
  class Workers;

  Workers& workers();

  int size_;
  /// The fork generation of the Team that holds the pool, or 0.
  std::atomic<uint64_t> holder_{0};
  std::unique_ptr<Workers> workers_;
};

/// One caller's use of a pool, for the length of a run. While another team holds the pool, this
/// one does its loops alone, so callers never wait for each other.
class Team {
 public:
  /// A task's number, and the number of the thread that runs it, which is below size().
  using Task = FunctionRef<void(int64_t task, int thread)>;

  /// The calling thread alone.
  Team() = default;
  explicit Team(ThreadPool& pool) : pool_(&pool) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return pool_ == nullptr ? 1 : pool_->size(); }

  /// Runs tasks [0, count) and waits for them. Each thread starts on its own contiguous share, so
  /// that like-numbered tasks of successive loops meet the same cache, and then helps the others.
  /// If tasks throw, one of the exceptions comes out here. A task must not use the team.
  void for_each(int64_t count, Task task);

  /// Splits [0, count) into ranges of at least `grain` and runs body(begin, end, thread) on each.
  void for_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body);

 private:
  bool acquire();

  ThreadPool* pool_ = nullptr;
  bool holds_pool_ = false;
};

}  // namespace ferrule
