#pragma once

#include <list>

#include "engine/run/brief_lock.h"

namespace ferrule::engine {

/// Takes an idle Runner or Context, or makes one, and puts it back however the run ends. Idle ones
/// are kept in a list, so that one moves in and out under the lock without an allocation.
template <class T>
class Borrowed {
 public:
  /// A new one is made of `owner`. `idle` is guarded by brief_lock().
  template <class Owner>
  Borrowed(const Owner& owner, std::list<T>& idle) : idle_(idle) {
    if (const auto lock = brief_lock(); !idle.empty()) {
      held_.splice(held_.begin(), idle, idle.begin());
    }
    if (held_.empty()) held_.emplace_back(owner);
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    held_.front().clear();
    const auto lock = brief_lock();
    idle_.splice(idle_.begin(), held_);
  }

  T* operator->() { return &held_.front(); }

 private:
  std::list<T>& idle_;
  std::list<T> held_;
};

}  // namespace ferrule::engine
