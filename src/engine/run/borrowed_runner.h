#pragma once

#include <list>

#include "engine/run/brief_lock.h"
#include "engine/run/runner.h"

namespace ferrule::engine {

/// A list, so that a runner moves in and out under the lock without an allocation.
using Runners = std::list<Runner>;

/// Takes an idle runner, or makes one, and puts it back however the run ends.
class BorrowedRunner {
 public:
  BorrowedRunner(const Core& core, Runners& idle) : idle_(idle) {
    if (const auto lock = brief_lock(); !idle.empty()) {
      held_.splice(held_.begin(), idle, idle.begin());
    }
    if (held_.empty()) held_.emplace_back(core);
  }
  BorrowedRunner(const BorrowedRunner&) = delete;
  BorrowedRunner& operator=(const BorrowedRunner&) = delete;
  ~BorrowedRunner() {
    held_.front().clear();
    const auto lock = brief_lock();
    idle_.splice(idle_.begin(), held_);
  }

  Runner* operator->() { return &held_.front(); }

 private:
  Runners& idle_;
  Runners held_;
};

}  // namespace ferrule::engine
