// How a detector shares out the cores.
#pragma once

#include <string>
#include <vector>

#include "ferrule/stream.h"

namespace ferrule::cli {

struct CorePlan {
  /// `cores` may be 0, for all.
  CorePlan(const std::vector<std::string>& sources, int cores);

  /// How many runs of this engine should go on at once.
  int workers(const Engine& engine) const;

  int cores;
  int engine_threads;
  int decoding_threads;
};

}  // namespace ferrule::cli
