// Descriptions of plans and their steps.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace ferrule::runtime {

/// One step of a plan, for reports and profiles.
struct StepReport {
  const ir::Node* node = nullptr;
  /// The fast kernel's name, "reference", or "dynamic" for a step with a data-dependent shape,
  /// which is bound only when it runs. A step that copies nothing is a "view".
  std::string kernel;
  /// Types and shapes, as far as they are known.
  std::vector<ir::Fact> inputs;
  std::vector<ir::Fact> outputs;
  double flops = 0;
  bool is_on_device = false;
  // Only in a profile.
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration{};
  /// "cpu", or the name of the back end whose device runs the step. Empty for a "dynamic" step.
  std::string device;
  /// In a profile, the steps that ran inside this one's subgraphs. `duration` includes theirs.
  std::vector<StepReport> body_steps;
};

/// What running a program on given shapes would take and give.
struct PlanReport {
  /// The arena: intermediate tensors and the fast kernels' scratch.
  size_t workspace_bytes = 0;
  /// Whether some sizes depend on data, so that a run takes more than the arena.
  bool has_dynamic_steps = false;
  /// The outputs' types and shapes, which are concrete unless they depend on data.
  std::vector<ir::Fact> outputs;
  /// Views, and shape arithmetic that is done once for each plan, are not steps.
  std::vector<StepReport> steps;
};

/// Describes a step whose shape rule has run. `unbound` means that the step is dynamic, and has no
/// kernel yet.
StepReport describe_step(const Program::Instruction& instruction, ops::Inference& rule,
                         const Backend& backend, const Step* step, bool unbound);

/// Puts in the shapes that an elastic step has just run on, and its FLOPs.
void describe_operands(StepReport& report, const Program::Instruction& instruction,
                       std::span<const Value* const> operands);

/// Adds one run of a graph to a profile. A step that is there already, from an earlier iteration of
/// a loop, gets the sums of the times and of the FLOPs.
void add_run(std::vector<StepReport>& profile, std::vector<StepReport> run);

}  // namespace ferrule::runtime
