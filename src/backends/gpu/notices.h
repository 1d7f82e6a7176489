// Messages from a back end that are not errors, such as that a library refused a faster algorithm.
#pragma once

#include <mutex>
#include <set>
#include <string>

namespace ferrule::gpu {

/// Thread-safe.
class Notices {
 public:
  /// Gives the notice, unless this engine has given it before: a cause tends to recur in every run.
  /// During a build or a load, a notice goes to the caller's callback, and otherwise to standard
  /// error.
  void say_once(const std::string& text);

 private:
  std::mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace ferrule::gpu
