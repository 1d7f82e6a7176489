#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "ortapi/key_values.h"

struct OrtRunOptions {
  /// Shared with queued runs.
  std::shared_ptr<std::atomic<bool>> is_terminated = std::make_shared<std::atomic<bool>>(false);
  // These have no effect, and are stored only so that they can be read back.
  int log_verbosity = 0;
  int log_level = -1;
  std::string tag;
  ferrule::ortapi::Entries entries;
};

namespace ferrule::ortapi {

inline const std::atomic<bool>* cancel_flag_of(const OrtRunOptions* options) {
  return options == nullptr ? nullptr : options->is_terminated.get();
}

}  // namespace ferrule::ortapi
