// One run of a session's model, whichever function asked for it.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "ortapi/session.h"
#include "ortapi/values.h"

namespace ferrule::ortapi {

struct Feed {
  std::string_view name;
  /// Null for an optional input that is left out.
  const OrtValue* value;
};

struct Fetch {
  std::string_view name;
  /// If it holds a tensor, the result is written into that. If not, it is set to the result, in
  /// the memory that its `place` names.
  OrtValue* value;
};

/// The outputs are complete on return, on a GPU too. `cancel` may be null.
void run_model(const LoadedModel& model, std::span<const Feed> feeds,
               std::span<const Fetch> fetches, const std::atomic<bool>* cancel);

}  // namespace ferrule::ortapi
