#include "engine/run/brief_lock.h"

#include <pthread.h>

namespace ferrule::engine {
namespace {

constinit std::mutex brief_mutex;

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { brief_mutex.lock(); }, [] { brief_mutex.unlock(); }, [] { brief_mutex.unlock(); });

}  // namespace

std::unique_lock<std::mutex> brief_lock() { return std::unique_lock(brief_mutex); }

}  // namespace ferrule::engine
