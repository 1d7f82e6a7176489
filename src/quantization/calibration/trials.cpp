#include "quantization/calibration/trials.h"

#include <algorithm>

#include "quantization/calibration/relative_error.h"

namespace ferrule::quantization {

Trials::Trials(const CalibrationTask& task)
    : task_(task),
      layers_(task.policy.layers_of(task.graph)),
      float_program_(finish(task.graph.clone(), task.fp32_backend)) {
  runtime::Executor executor(*float_program_, task.pool);
  for (const Values& sample : task.samples) {
    const size_t number = arguments_.size();
    task.show_progress("running in fp32", number, task.samples.size());
    std::vector<Value>& arguments = arguments_.emplace_back();
    for (const ir::Variable* input : task.graph.inputs) {
      const auto found = sample.find(input->name());
      arguments.push_back(found == sample.end() ? Value() : found->second);
    }
    try {
      executor.run(arguments, expected_.emplace_back(task.graph.outputs().size()));
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("on calibration sample {}", number));
    }
  }
}

Trials::ProgramPtr Trials::finish(const ir::GraphPtr& graph,
                                  const std::shared_ptr<const runtime::Backend>& backend) const {
  Team team(task_.pool);
  backend->lower(*graph, team, {task_.usual_shapes});
  return std::make_shared<const runtime::Program>(graph, backend);
}

Trials::ProgramPtr Trials::lower(const Decisions& decisions) const {
  if (!task_.backend) return float_program_;
  const ir::GraphPtr graph = task_.graph.clone();
  apply_for_lowering(*graph, task_.policy, decisions);
  return finish(graph, task_.backend);
}

Trials::ProgramPtr Trials::lower_showing(const std::vector<ir::Variable*>& variables) const {
  const ir::GraphPtr graph = task_.graph.clone();
  std::vector<ir::Variable*> outputs;
  outputs.reserve(variables.size());
  for (const ir::Variable* variable : variables) outputs.push_back(graph->find(variable->name()));
  graph->set_outputs(outputs);
  graph->prune();
  return finish(graph, task_.fp32_backend);
}

double Trials::error(const runtime::Program& program, const SampleNumbers& samples,
                     double enough) const {
  runtime::Executor executor(program, task_.pool);
  double worst = 0;
  for (const size_t sample : samples) {
    std::vector<Value> outputs(expected_[sample].size());
    try {
      executor.run(arguments_[sample], outputs);
    } catch (const Error& error) {
      // The sample ran in fp32, so rounding must have spoilt an index or a size.
      if (error.kind() == ErrorKind::InvalidArgument) return HUGE_VAL;
      throw;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      worst = std::max(worst, relative_error(expected_[sample][i], outputs[i]));
    }
    if (worst > enough) break;
  }
  return worst;
}

}  // namespace ferrule::quantization
