// Public descriptions of a plan's steps. The browser module builds this folder too.
#pragma once

#include <chrono>
#include <vector>

#include "ferrule/profile.h"
#include "runtime/report.h"

namespace ferrule::tools {

inline double milliseconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

Step step_of(const runtime::StepReport& report);
/// With the steps inside subgraphs too.
std::vector<Step> steps_of(const std::vector<runtime::StepReport>& reports);

/// Profiles `runs` runs (at least one), and returns the steps with their median times. `prepare`
/// is called before each.
std::vector<runtime::StepReport> median_profile(Context& context, size_t runs,
                                                const RunOptions& options,
                                                const std::function<void()>& prepare = {});

/// Throws a Cancelled error if `cancel` is set and returns true.
void check_cancelled(const std::function<bool()>& cancel);

}  // namespace ferrule::tools
