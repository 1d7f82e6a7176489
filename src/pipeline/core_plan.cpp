#include "pipeline/core_plan.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"
#include "base/resources.h"
#include "base/thread_pool.h"
#include "pipeline/sources/addresses.h"
#include "vision/preprocess/device_memory.h"

namespace ferrule::stream {

CorePlan::CorePlan(const std::vector<std::string>& sources, int asked_cores)
    : cores(asked_cores > 0 ? asked_cores : default_thread_count()) {
  require(asked_cores >= 0 && asked_cores <= limits::kThreads,
          "threads is {}, but must be from 1 to {}, or 0 for all the cores", asked_cores,
          limits::kThreads);
  const bool has_backlog = std::ranges::any_of(sources, [](const std::string& source) {
    const SourceKind kind = kind_of(split_source(source).address);
    return kind == SourceKind::VideoFile || kind == SourceKind::Folder;
  });
  // Throughput is highest with one frame on each core. But a few cameras or pictures do not supply
  // enough frames for that, so for them all cores work on each frame, which lowers latency.
  engine_threads = has_backlog || std::ssize(sources) >= cores ? 1 : cores;
  decoding_threads = std::clamp<int>(cores / 2 / std::max<size_t>(sources.size(), 1), 1, 8);
}

int CorePlan::workers(const Engine& engine) const {
  return vision::DeviceMemory(engine).gpu() != nullptr ? 0 : std::max(cores / engine.threads(), 1);
}

}  // namespace ferrule::stream
