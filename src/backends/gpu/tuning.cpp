#include "backends/gpu/tuning.h"

#include <map>

#include "runtime/plan.h"

namespace ferrule::gpu {
namespace {

/// The plan for the usual shapes. Nothing if an input has no usual shape, or the model does not
/// accept those shapes.
std::optional<runtime::Plan> usual_plan(const runtime::Program& program,
                                        const std::map<std::string, Shape>& shapes) {
  std::vector<ir::Fact> facts;
  for (const ir::Variable* input : program.graph().inputs) {
    const auto found = shapes.find(input->name());
    if (found == shapes.end()) return std::nullopt;
    facts.emplace_back(input->fact).shape = ir::to_dims(found->second);
  }
  try {
    runtime::PlanReport report;  // With a report, the plan does not load the weights.
    return std::optional<runtime::Plan>(std::in_place, program, facts, 1, &report);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidArgument) throw;
    return std::nullopt;
  }
}

}  // namespace

void tune_steps(ir::Graph& graph, const Backend& backend, const runtime::LowerOptions& options,
                FunctionRef<void(ir::Node&, const DeviceStep&)> tune) {
  const std::shared_ptr<void> no_owner;
  const runtime::Program program({no_owner, &graph}, {no_owner, &backend});
  const std::optional<runtime::Plan> plan = usual_plan(program, options.usual_shapes);
  if (!plan) return;
  std::map<const ir::Node*, const DeviceStep*> steps;
  for (const runtime::Plan::Entry& entry : plan->entries) {
    if (!entry.is_on_device()) continue;
    const auto& step = static_cast<const DeviceStep&>(*entry.step);
    if (step.is_tunable) steps[entry.instruction->node] = &step;
  }

  size_t done = 0;
  for (ir::Node& node : graph.nodes()) {
    const auto found = steps.find(&node);
    if (found == steps.end()) continue;
    try {
      tune(node, *found->second);
    } catch (const Error& error) {
      rethrow_with_context(error, node.describe());
    }
    if (options.progress) options.progress("tuning", ++done, steps.size());
  }
}

double time_launch(Stream& stream, double best_so_far, FunctionRef<void()> launch) {
  const auto each_of = [&](int count) {
    return stream.time([&] {
      for (int i = 0; i < count; ++i) launch();
    }) / count;
  };
  // A launch on its own takes a few microseconds longer, but is enough to rule out a slow one.
  const double alone = each_of(1);
  return alone > 1.5 * best_so_far + 10e-6 ? alone : each_of(alone < 50e-6 ? 8 : 2);
}

}  // namespace ferrule::gpu
