#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/function_ref.h"

namespace ferrule {

/// Worker threads that serve one caller at a time. They start on first use, spin between the
/// parallel loops of one Team, sleep soon after the Team ends, and restart in the child of a fork.
class ThreadPool {
 public:
  /// A task's number, and the number of the thread that runs it, which is below size().
  using Task = FunctionRef<void(int64_t task, int thread)>;
  using LoopRunner = FunctionRef<void(int64_t count, Task task)>;

  /// More threads than CPUs would only take turns and wait for each other. So work is cut for all,
  /// but no more are started, unless the tasks must really run at once.
  enum class Start : uint8_t { UpToCpus, All };

  /// `threads` counts the caller, so 1 starts none.
  explicit ThreadPool(int threads, Start start = Start::UpToCpus);
  /// Starts no threads, and gives each parallel loop to `runner`, which must outlive the pool. A
  /// benchmark can then simulate more cores than it has.
  ThreadPool(int threads, LoopRunner runner);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

 private:
  friend class Team;
  class Workers;

  Workers& workers();

  int size_;
  Start start_ = Start::UpToCpus;
  std::optional<LoopRunner> runner_;
  /// The fork generation of the Team that holds the pool, or 0.
  std::atomic<uint64_t> holder_{0};
  std::unique_ptr<Workers> workers_;
};

/// One caller's use of a pool, for the length of a run. While another team holds the pool, this
/// team runs its loops on the calling thread, so callers never wait for each other.
class Team {
 public:
  using Task = ThreadPool::Task;

  /// A team of only the calling thread.
  Team() = default;
  explicit Team(ThreadPool& pool) : pool_(&pool) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return pool_ == nullptr ? 1 : pool_->size(); }

  /// Runs tasks [0, count) and waits for them. Each thread starts on its own contiguous share, so
  /// that the same task of successive loops finds its data in the same core's cache, and then
  /// steals work from a few others. A loop of few tasks involves only that many threads. If tasks
  /// throw, one of the exceptions is rethrown here. A task must not use the team.
  void for_each(int64_t count, Task task);

  /// Splits [0, count) into ranges of at least `grain` and runs body(begin, end, thread) on each.
  void for_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body);

 private:
  bool acquire();

  ThreadPool* pool_ = nullptr;
  bool holds_pool_ = false;
};

}  // namespace ferrule
