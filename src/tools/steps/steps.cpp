#include "tools/steps/steps.h"

#include <algorithm>

#include "engine/access.h"

namespace ferrule::tools {

Step step_of(const runtime::StepReport& report) {
  const ir::Node& node = *report.node;
  Step step{.name = node.name,
            .op_type = node.op_type,
            .kernel = report.kernel,
            .device = report.device,
            .flops = report.flops,
            .milliseconds = milliseconds(report.duration)};
  if (node.output() != nullptr) {
    // Drop the suffix after "~", which lowering adds to its copies of a tensor.
    step.tensor = node.output()->name().substr(0, node.output()->name().find('~'));
  }
  const auto describe = [](const std::vector<ir::Fact>& facts, std::vector<std::string>& types,
                           std::vector<std::string>& shapes) {
    for (const ir::Fact& fact : facts) {
      types.push_back(to_string(fact));
      shapes.push_back(fact.shape ? to_string(*fact.shape) : "?");
    }
  };
  describe(report.inputs, step.inputs, step.input_shapes);
  describe(report.outputs, step.outputs, step.output_shapes);
  return step;
}

std::vector<Step> steps_of(const std::vector<runtime::StepReport>& reports) {
  std::vector<Step> steps(reports.size());
  std::ranges::transform(reports, steps.begin(), step_of);
  return steps;
}

std::vector<runtime::StepReport> median_profile(Context& context, size_t runs,
                                                const RunOptions& options) {
  engine::Runner& runner = EngineAccess::runner(context);
  std::vector<runtime::StepReport> steps = runner.profile();
  // Each step's times, kept sorted.
  std::vector<std::vector<int64_t>> times(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].duration.count());
  for (size_t run = 1; run < runs; ++run) {
    check_cancelled(options.cancel);
    // A model with random operators may take another path each time.
    const std::vector<runtime::StepReport> again = runner.profile();
    for (size_t i = 0; i < std::min(steps.size(), again.size()); ++i) {
      const int64_t ticks = again[i].duration.count();
      if (again[i].node == steps[i].node)
        times[i].insert(std::ranges::upper_bound(times[i], ticks), ticks);
    }
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].duration = std::chrono::steady_clock::duration(times[i][times[i].size() / 2]);
  }
  return steps;
}

void check_cancelled(const std::function<bool()>& cancel) {
  if (cancel && cancel()) fail(ErrorKind::Cancelled, "the run was cancelled");
}

}  // namespace ferrule::tools

namespace ferrule {

std::vector<Step> profile(Context& context, size_t runs, const RunOptions& options) {
  return tools::steps_of(tools::median_profile(context, runs, options));
}

}  // namespace ferrule
