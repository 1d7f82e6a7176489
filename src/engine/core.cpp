#include "engine/core.h"

#include <algorithm>

#include "engine/build/compile.h"
#include "engine/run/brief_lock.h"

namespace ferrule::engine {

ProgramPtr Core::program_feeding(const std::vector<std::string>& fed) const {
  // Each program has its own packed weights, so only a few are kept.
  constexpr size_t kMostKept = 4;
  auto& kept = feeding_programs_;
  {
    const auto lock = brief_lock();
    const auto found = std::find_if(kept.begin(), kept.end(),
                                    [&](const auto& entry) { return entry.first == fed; });
    if (found != kept.end()) {
      kept.splice(kept.begin(), kept, found);
      return found->second;
    }
  }
  ProgramPtr program = build_feeding(built_, fed);

  decltype(feeding_programs_) moving{{fed, program}};
  const auto lock = brief_lock();
  kept.splice(kept.begin(), moving);
  // An evicted program is freed after the lock is released.
  if (kept.size() > kMostKept) moving.splice(moving.end(), kept, std::prev(kept.end()));
  return program;
}

Report Core::report() const {
  Report report{.inputs = signature().inputs,
                .outputs = signature().outputs,
                .target = built_.target.backend->target(),
                .precision = std::string(to_string(precision())),
                .layers_before = summary().layers_before,
                .layers_after = built_.cache.graph->deep_node_count(),
                .weight_bytes = weight_bytes(*built_.cache.graph),
                .build_seconds = summary().build_seconds,
                .measurement = decisions().measurement,
                .wide_layers = decisions().fp32_layers()};
  const std::optional<Shapes> shapes = largest_shapes(signature(), options());
  if (!shapes) return report;
  try {
    const runtime::PlanReport largest = plan(*shapes);
    report.workspace_bytes = largest.workspace_bytes;
    report.workspace_grows = largest.has_dynamic_steps;
    report.workspace_shapes = *shapes;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Shapes that cannot run have no peak memory; running them gives the reason.
  }
  return report;
}

SectionWriter Core::sections() const {
  const ir::Model model = source().model(pool());
  Team team(pool());
  return gather_sections(options(), decisions(), model, built_.cache,
                         built_.target.backend->target(), team);
}

}  // namespace ferrule::engine
