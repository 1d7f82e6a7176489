// What all the sessions of a process share.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "ortapi/abi.h"

namespace ferrule::ortapi {

struct Logger {
  void warn(const std::string& message) const { log(OrtLoggingLevel::Warning, message); }
  /// Says that Ferrule runs the model, to a log of information or where the user asks to be told.
  void announce_session(const std::string& model) const;
  void log(OrtLoggingLevel severity, const std::string& message) const;

  OrtLoggingLevel level = OrtLoggingLevel::Warning;
  std::string id;
  /// Null for standard error.
  OrtLoggingFunction function = nullptr;
  void* state = nullptr;
};

/// Whether the program has made an environment here, or asked whose library this is. A request for
/// the table shows nothing, as ONNX Runtime's own library makes one when it is loaded.
extern std::atomic<bool> was_used;

/// Throws for a number that is no level.
OrtLoggingLevel logging_level(int number);

/// Converts any thread count that ONNX Runtime accepts to one for an engine.
int thread_count(int asked);

}  // namespace ferrule::ortapi

/// A process has one environment at a time. While it lives, creating another returns the same one
/// unchanged.
struct OrtEnv {
  ferrule::ortapi::Logger current_logger() const;

  /// For sessions that have no threads of their own. Empty if it was made without global pools.
  std::optional<int> threads;
  // The rest is guarded by brief_lock().
  ferrule::ortapi::Logger logger;
  std::vector<OrtAllocator*> allocators;
  int handles = 0;
};
