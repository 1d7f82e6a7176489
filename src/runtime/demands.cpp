#include "runtime/demands.h"

#include <algorithm>

namespace ferrule::runtime {

SlotDemands::SlotDemands(const Program& program, std::span<const Demand> outputs)
    : wants_all_(outputs.empty()),
      slots_(program.variables().size(), wants_all_ ? Demand::Value : Demand::None) {
  const auto raise = [&](Program::Slot slot, Demand demand) {
    if (slot != Program::kNoSlot) slots_[slot] = std::max(slots_[slot], demand);
  };
  for (size_t i = 0; i < outputs.size(); ++i) raise(program.outputs()[i], outputs[i]);
  const std::vector<Program::Instruction>& instructions = program.instructions();
  for (auto each = instructions.rbegin(); !wants_all_ && each != instructions.rend(); ++each) {
    if (!needs(*each)) continue;
    for (const Program::Slot slot : each->operands) raise(slot, Demand::Value);
  }
}

bool SlotDemands::needs(const Program::Instruction& instruction) const {
  const auto is_wanted = [&](Program::Slot slot) { return of(slot) != Demand::None; };
  return wants_all_ || std::ranges::any_of(instruction.outputs, is_wanted);
}

std::vector<Demand> SlotDemands::of_outputs(const Program::Instruction& instruction) const {
  std::vector<Demand> demands(wants_all_ ? 0 : instruction.outputs.size());
  for (size_t i = 0; i < demands.size(); ++i) demands[i] = of(instruction.outputs[i]);
  return demands;
}

}  // namespace ferrule::runtime
