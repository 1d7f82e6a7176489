#include "runtime/report.h"

#include <algorithm>

namespace ferrule::runtime {

StepReport describe_step(const Program::Instruction& instruction, ops::Inference& rule,
                         const Backend& backend, const Step* step, bool unbound) {
  StepReport report{instruction.node};
  report.kernel = unbound ? "dynamic" : step != nullptr ? step->kernel : "reference";
  report.is_on_device = step != nullptr && step->is_on_device;
  if (!unbound) report.device = report.is_on_device ? backend.name() : "cpu";
  bool concrete = !unbound;
  for (size_t i = 0; i < rule.input_count(); ++i) {
    if (!rule.has(i)) continue;
    report.inputs.push_back(rule.fact(i).without_content());
    concrete &= rule.fact(i).is_concrete();
  }
  for (size_t i = 0; i < rule.output_count(); ++i) {
    if (!rule.wants(i)) continue;
    report.outputs.push_back(rule.output(i).without_content());
    concrete &= rule.output(i).is_concrete();
  }
  if (concrete) report.flops = instruction.op->flops(rule);
  return report;
}

void describe_operands(StepReport& report, const Program::Instruction& instruction,
                       std::span<const Value* const> operands) {
  std::vector<ir::Fact> facts(operands.size());
  std::vector<const ir::Fact*> pointers(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != nullptr) pointers[i] = &(facts[i] = ir::Fact::of(*operands[i]));
  }
  ops::Inference rule(*instruction.node, std::move(pointers), operands);
  rule.apply(*instruction.op);
  std::erase_if(facts, [](const ir::Fact& fact) { return fact.kind == ir::Fact::Kind::Unknown; });
  report.inputs = std::move(facts);
  report.outputs = rule.outputs();
  report.flops = instruction.op->flops(rule);
}

void add_run(std::vector<StepReport>& profile, std::vector<StepReport> run) {
  const auto earlier = static_cast<ptrdiff_t>(profile.size());
  for (StepReport& step : run) {
    const auto end = profile.begin() + earlier;
    const auto found = std::ranges::find(profile.begin(), end, step.node, &StepReport::node);
    if (found == end) {
      profile.push_back(std::move(step));
      continue;
    }
    found->duration += step.duration;
    found->flops += step.flops;
    add_run(found->body_steps, std::move(step.body_steps));
  }
}

}  // namespace ferrule::runtime
