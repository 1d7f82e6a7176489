#include "cli/vision/cores.h"

#include <algorithm>

#include "base/resources.h"
#include "base/thread_pool.h"
#include "pipeline/sources/addresses.h"
#include "vision/preprocess/device_memory.h"

namespace ferrule::cli {

CorePlan::CorePlan(const std::vector<std::string>& sources, int asked_cores)
    : cores(asked_cores > 0 ? asked_cores : default_thread_count()) {
  using stream::SourceKind;
  const bool has_frames_in_store = std::ranges::any_of(sources, [](const std::string& source) {
    const SourceKind kind = stream::kind_of(stream::split_source(source).address);
    return kind == SourceKind::VideoFile || kind == SourceKind::Folder;
  });
  // Frames go fastest side by side, with a thread each. But a few cameras' or pictures' frames come
  // too seldom for that, and are done sooner if the cores share each.
  engine_threads = has_frames_in_store || std::ssize(sources) >= cores ? 1 : cores;
  decoding_threads = std::clamp<int>(cores / 2 / std::max<size_t>(sources.size(), 1), 1, 8);
}

int CorePlan::workers(const Engine& engine) const {
  return vision::DeviceMemory(engine).gpu() != nullptr ? 0 : std::max(cores / engine.threads(), 1);
}

}  // namespace ferrule::cli
