#include "base/os/process.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <initializer_list>

namespace ferrule::os {
namespace {

/// The first signal that was caught, or 0.
std::atomic<int> interruption = 0;
std::atomic<int64_t> interrupted_at = 0;

void end_by(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_signal(int signal) {
  // `timeout` and other programs send their signal twice in a row, which must count as once.
  constexpr int64_t kMillisecondsOfOneRequest = 1000;
  const int64_t now = coarse_milliseconds();
  if (int64_t first = 0; interrupted_at.compare_exchange_strong(first, now)) {
    interruption = signal;
  } else if (now - first >= kMillisecondsOfOneRequest) {
    end_by(signal);
  }
}

}  // namespace

std::vector<std::string> program_arguments(int argc, char** argv) { return {argv, argv + argc}; }

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? "" : value;
}

bool has_killed_other_threads() { return false; }

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

bool is_main_thread() { return gettid() == getpid(); }

int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1'000'000;
}

void catch_interruptions() {
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before = {};
    sigaction(number, nullptr, &before);
    // Under nohup, SIGHUP stays ignored.
    if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

bool was_interrupted() { return interruption != 0; }

void end_as_interrupted() { end_by(interruption); }

}  // namespace ferrule::os
