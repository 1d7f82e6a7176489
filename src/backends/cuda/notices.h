// News of a back end that is not an error, such as a library's refusal of a faster way.
#pragma once

#include <mutex>
#include <set>
#include <string>

namespace ferrule::cuda {

/// Thread-safe.
class Notices {
 public:
  /// Does nothing if the engine has said this before, since a cause tends to recur in every run.
  /// During a build or a load it goes to the caller's callback, and otherwise to standard error.
  void say_once(const std::string& text);

 private:
  std::mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace ferrule::cuda
