#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/memory.h"
#include "base/os/machine.h"
#include "base/os/process.h"

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;

// How long an idle worker spins before it sleeps. Between runs, the spin only needs to cover the
// gap between back-to-back calls.
constexpr auto kSpinDuringRun = std::chrono::milliseconds(2);
constexpr auto kSpinBetweenRuns = std::chrono::microseconds(200);

/// Starts at 1 and goes up in the child of each fork, where no other thread survives.
uint64_t fork_generation() {
  static std::atomic<uint64_t> generation{1};
  [[maybe_unused]] static const bool is_registered = [] {
    os::on_fork(nullptr, nullptr, [] { ++generation; });
    return true;
  }();
  return generation.load(std::memory_order_relaxed);
}

int usable_cpus() {
#ifdef __wasm__
  // JavaScript has started its workers already, whatever the module can see of the CPUs.
  return INT32_MAX;
#else
  return std::max(os::logical_cpus(), 1);
#endif
}

void pause() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// A parallel loop is open while `epoch_` is odd. A worker marks itself as inside and then checks
// that the loop is still open; the caller closes the loop and then waits until no worker is inside.
// So the caller never waits for a sleeping or descheduled worker that has not joined the loop.
//
// No cache line is written by all threads. Each worker has its own, and looks at those of a
// logarithmic number of others. Only the caller visits all, with accesses that overlap.
class ThreadPool::Workers {
 public:
  explicit Workers(int size) : shares_(size) {
    threads_.reserve(size);
    try {
      for (int thread = 1; thread < size; ++thread) {
        threads_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The system allows no more threads: those that exist take over the others' shares.
    }
  }

  ~Workers() {
    stopping_ = true;
    wake();
    for (std::thread& thread : threads_) thread.join();
  }

  bool survived_fork() const { return generation_ == fork_generation(); }
  void set_running(bool running) { running_.store(running, std::memory_order_relaxed); }

  void run(int64_t count, Team::Task task) {
    const auto size = static_cast<int>(std::min<int64_t>(std::ssize(shares_), count));
    for (int64_t i = 0; i < size; ++i) {
      shares_[i].next.store((count * i + size - 1) / size, std::memory_order_relaxed);
      shares_[i].end = (count * (i + 1) + size - 1) / size;
    }
    task_ = &task;
    sharers_.store(size, std::memory_order_release);
    ++epoch_;
    if (sleeping_ > 0) wake();
    // The caller takes whatever is left anywhere, so the loop ends even if no worker comes.
    for (int owner = 0; owner < size; ++owner) take_share(owner, 0);
    ++epoch_;
    for (int thread = 1; thread < size; ++thread) {
      for (int spins = 1; shares_[thread].is_inside; ++spins) {
        pause();
        if (spins % 1024 == 0) std::this_thread::yield();
      }
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
    /// Whether the thread that owns the share is working on the loop.
    std::atomic<bool> is_inside{false};
  };

  void wake() {
    const std::lock_guard lock(mutex_);
    woken_.notify_all();
  }

  void take_share(int owner, int thread) {
    try {
      Share& share = shares_[owner];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) (*task_)(task, thread);
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
  }

  /// Waits for an open loop other than `seen`, and returns its epoch; 0 when the pool stops.
  uint64_t await_loop(uint64_t seen) {
    uint64_t epoch = 0;
    const auto ready = [&] {
      epoch = epoch_;
      return (epoch % 2 == 1 && epoch != seen) || stopping_;
    };
    auto idle_since = Clock::now();
    for (int spins = 1; !ready(); ++spins) {
      pause();
      if (spins % 256 != 0) continue;
      std::this_thread::yield();
      const bool running = running_.load(std::memory_order_relaxed);
      if (Clock::now() - idle_since < (running ? kSpinDuringRun : kSpinBetweenRuns)) continue;
      // Any new loop ends the sleep, even one that has closed by now: more are likely to follow.
      std::unique_lock lock(mutex_);
      ++sleeping_;
      woken_.wait(lock, [&] { return epoch_ != epoch || stopping_; });
      --sleeping_;
      idle_since = Clock::now();
    }
    return stopping_ ? 0 : epoch;
  }

  void serve(int thread) {
    os::place_worker(thread);
    for (uint64_t epoch = await_loop(0); epoch != 0; epoch = await_loop(epoch)) {
      // The number is this loop's if the loop is still open below.
      const int sharers = sharers_.load(std::memory_order_acquire);
      if (thread >= sharers) continue;
      shares_[thread].is_inside = true;
      if (epoch_ == epoch) {
        take_share(thread, thread);
        for (int distance = 1; distance < sharers; distance *= 2) {
          take_share((thread + distance) % sharers, thread);
        }
      }
      shares_[thread].is_inside.store(false, std::memory_order_release);
    }
  }

  alignas(kAlignment) std::atomic<uint64_t> epoch_{0};
  const Team::Task* task_ = nullptr;
  std::atomic<int> sharers_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> running_{false};
  alignas(kAlignment) std::atomic<int> sleeping_{0};
  const uint64_t generation_ = fork_generation();
  std::vector<Share> shares_;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads, Start start) : size_(std::max(threads, 1)), start_(start) {}

ThreadPool::ThreadPool(int threads, LoopRunner runner) : size_(threads), runner_(runner) {}

// In the child of a fork, the parent's threads cannot be joined and their mutex may be locked, so
// the workers are leaked. The same holds once Windows has killed them.
ThreadPool::~ThreadPool() {
  if (workers_ && (!workers_->survived_fork() || os::has_killed_other_threads())) {
    std::ignore = workers_.release();
  }
}

ThreadPool::Workers& ThreadPool::workers() {
  if (workers_ && !workers_->survived_fork()) std::ignore = workers_.release();
  if (!workers_) {
    workers_ =
        std::make_unique<Workers>(start_ == Start::All ? size_ : std::min(size_, usable_cpus()));
  }
  return *workers_;
}

Team::~Team() {
  if (!holds_pool_) return;
  if (pool_->workers_) pool_->workers_->set_running(false);
  pool_->holder_.store(0, std::memory_order_release);
}

bool Team::acquire() {
  if (holds_pool_) return true;
  if (size() == 1) return false;
  // A holder from an earlier fork generation was a thread of the parent process, and is gone.
  const uint64_t generation = fork_generation();
  holds_pool_ = pool_->holder_.load(std::memory_order_relaxed) != generation &&
                pool_->holder_.exchange(generation, std::memory_order_acquire) != generation;
  if (holds_pool_) pool_->workers().set_running(true);
  return holds_pool_;
}

void Team::for_each(int64_t count, Task task) {
  if (pool_ != nullptr && pool_->runner_ && count > 0) {
    (*pool_->runner_)(count, task);
  } else if (count > 1 && acquire()) {
    pool_->workers().run(count, task);
  } else {
    for (int64_t i = 0; i < count; ++i) task(i, 0);
  }
}

void Team::for_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  // With several ranges for each thread, the others can take over work from a slow one.
  constexpr int64_t kRangesPerThread = 4;
  const int64_t threads = size();
  int64_t ranges = std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1,
                                       threads == 1 ? 1 : threads * kRangesPerThread);
  if (ranges > threads) ranges -= ranges % threads;
  for_each(ranges, [&](int64_t range, int thread) {
    body(count * range / ranges, count * (range + 1) / ranges, thread);
  });
}

}  // namespace ferrule
