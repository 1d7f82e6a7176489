// Descriptions of plans and their steps.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace ferrule::runtime {

/// One step of a plan, for reports and profiles.
struct StepReport {
  const ir::Node* node = nullptr;
  /// The fast kernel's name, "reference", or "late" for a step that is bound only when it runs.
  /// In a profile, a late step that moves nothing is a "view".
  std::string kernel;
  /// Types and shapes, as far as they are known.
  std::vector<ir::Fact> inputs;
  std::vector<ir::Fact> outputs;
  double flops = 0;
  bool is_on_device = false;
  // Only in a profile.
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration{};
};

/// What running a program on given shapes would take and give.
struct PlanReport {
  /// The arena: intermediate tensors and the fast kernels' scratch.
  size_t workspace_bytes = 0;
  /// Whether some sizes depend on data, so that a run takes more than the arena.
  bool has_late_steps = false;
  /// Concrete, but for those that depend on data.
  std::vector<ir::Fact> outputs;
  /// Views, and shape arithmetic that is done once for each plan, are not steps.
  std::vector<StepReport> steps;
};

/// Describes a step whose rule has run.
StepReport describe_step(const Program::Instruction& instruction, ops::Inference& rule,
                         const Step* step, bool unbound);

}  // namespace ferrule::runtime
