#include "engine/run/brief_lock.h"
#include "base/os/process.h"

namespace ferrule::engine {
namespace {

std::mutex brief_mutex;

[[maybe_unused]] const bool kHasForkHandlers = [] {
  const auto unlock = [] { brief_mutex.unlock(); };
  os::on_fork([] { brief_mutex.lock(); }, unlock, unlock);
  return true;
}();

}  // namespace

std::unique_lock<std::mutex> brief_lock() { return std::unique_lock(brief_mutex); }

}  // namespace ferrule::engine
