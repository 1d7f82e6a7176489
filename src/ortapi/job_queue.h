#pragma once

#include <functional>
#include <memory>

namespace ferrule::ortapi {

/// Runs jobs in order, on a thread that exists only while jobs are queued.
class JobQueue {
 public:
  JobQueue();
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;
  /// Waits for the jobs, unless one of them is destroying the queue, or the process has killed
  /// them.
  ~JobQueue();

  /// The job must not throw.
  void add(std::function<void()> job);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ferrule::ortapi
