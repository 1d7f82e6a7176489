#include "ortapi/job_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/os/process.h"

namespace ferrule::ortapi {

struct JobQueue::State {
  void work() {
    std::unique_lock lock(mutex);
    while (!jobs.empty()) {
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
    worker = {};
    became_idle.notify_all();
  }

  std::mutex mutex;
  std::condition_variable became_idle;
  std::deque<std::function<void()>> jobs;
  /// The default id while there are no jobs.
  std::thread::id worker;
};

JobQueue::JobQueue() : state_(std::make_shared<State>()) {}

JobQueue::~JobQueue() {
  if (os::has_killed_other_threads()) return;
  std::unique_lock lock(state_->mutex);
  if (state_->worker == std::this_thread::get_id()) return;
  state_->became_idle.wait(lock, [&] { return state_->worker == std::thread::id(); });
}

void JobQueue::add(std::function<void()> job) {
  const std::scoped_lock lock(state_->mutex);
  // The thread comes first, so that a failure to start it leaves no job behind.
  if (state_->worker == std::thread::id()) {
    std::thread thread([state = state_] { state->work(); });
    state_->worker = thread.get_id();
    thread.detach();
  }
  state_->jobs.push_back(std::move(job));
}

}  // namespace ferrule::ortapi
