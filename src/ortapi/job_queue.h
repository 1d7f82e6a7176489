#pragma once

#include <functional>
#include <memory>

namespace ferrule::ortapi {

/// Does jobs in order, on a thread that lives only while there are some.
class JobQueue {
 public:
  JobQueue();
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;
  /// Waits for the jobs, unless it is one of them that destroys the queue.
  ~JobQueue();

  /// The job must not throw.
  void add(std::function<void()> job);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ferrule::ortapi
