#include "runtime/report.h"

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

}  // namespace ferrule::runtime
