// How a pipeline divides the cores among inference and video decoding.
#pragma once

#include <string>
#include <vector>

#include "ferrule/stream.h"

namespace ferrule::stream {

struct CorePlan {
  /// `cores` may be 0, for all.
  CorePlan(const std::vector<std::string>& sources, int cores);

  /// How many runs of this engine should be concurrent. 0, for a GPU, leaves that to the stage.
  int workers(const Engine& engine) const;

  int cores;
  int engine_threads;
  int decoding_threads;
};

}  // namespace ferrule::stream
