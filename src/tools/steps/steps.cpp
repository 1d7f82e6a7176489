#include "tools/steps/steps.h"

#include <algorithm>
#include <unordered_map>

#include "engine/access.h"

namespace ferrule::tools {
namespace {

using Duration = std::chrono::steady_clock::duration;

void visit_steps(std::vector<runtime::StepReport>& steps,
                 FunctionRef<void(runtime::StepReport&)> visit) {
  for (runtime::StepReport& step : steps) {
    visit(step);
    visit_steps(step.body_steps, visit);
  }
}

void add_steps(const std::vector<runtime::StepReport>& reports, int depth,
               std::vector<Step>& steps) {
  for (const runtime::StepReport& report : reports) {
    Step& step = steps.emplace_back(step_of(report));
    step.depth = depth;
    for (const runtime::StepReport& inner : report.body_steps) {
      step.milliseconds = std::max(step.milliseconds - milliseconds(inner.duration), 0.0);
    }
    add_steps(report.body_steps, depth + 1, steps);
  }
}

}  // namespace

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
  std::vector<Step> steps;
  add_steps(reports, 0, steps);
  return steps;
}

std::vector<runtime::StepReport> median_profile(Context& context, size_t runs,
                                                const RunOptions& options,
                                                const std::function<void()>& prepare) {
  engine::Runner& runner = EngineAccess::runner(context);
  std::vector<runtime::StepReport> first;
  // Each step's times. A model with random operators may take another path each time.
  std::unordered_map<const ir::Node*, std::vector<Duration>> times;
  for (size_t run = 0; run < std::max<size_t>(runs, 1); ++run) {
    if (run > 0) check_cancelled(options.cancel);
    if (prepare) prepare();
    std::vector<runtime::StepReport> steps = runner.profile();
    visit_steps(steps,
                [&](runtime::StepReport& step) { times[step.node].push_back(step.duration); });
    if (run == 0) first = std::move(steps);
  }
  visit_steps(first, [&](runtime::StepReport& step) {
    std::vector<Duration>& own = times[step.node];
    std::ranges::sort(own);
    step.duration = own[own.size() / 2];
  });
  return first;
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
