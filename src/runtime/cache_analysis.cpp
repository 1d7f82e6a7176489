#include "runtime/cache_analysis.h"

#include <algorithm>

#include "runtime/program.h"

namespace ferrule::runtime {
namespace {

bool reads_only_shape(const ir::Use& use) { return ops::has_trait(*use.node, ops::kShapeOnly); }

bool is_past_operand(const ir::Use& use) {
  return use.operand == ops::kPastInput && ops::has_trait(*use.node, ops::kAppends);
}

bool takes_spare_capacity(const ir::Use& use) {
  return reads_only_shape(use) ||
         (ops::has_trait(*use.node, ops::kAttends) && (use.operand == 1 || use.operand == 2));
}

/// The output of an If that continues the capture `use`, in each branch that reads it.
const ir::Variable* present_of_branches(const Program& program, const ir::Use& use) {
  const ir::Node& node = *use.node;
  if (!node.is("If") || use.operand < node.inputs().size()) return nullptr;
  const size_t capture = use.operand - node.inputs().size();
  std::optional<size_t> output;
  for (const ir::Graph* branch : node.subgraphs()) {
    if (!branch->captures[capture]->is_read()) continue;
    const std::optional<size_t>& own = program.body(*branch).uses()[capture].present;
    if (!own || *own != output.value_or(*own)) return nullptr;
    output = own;
  }
  return output ? node.output(*output) : nullptr;
}

std::optional<size_t> find_present(const Program& program, const ir::Variable& past) {
  std::vector<ir::Use> readers = past.uses();
  std::erase_if(readers, reads_only_shape);
  if (readers.size() != 1 || past.is_output()) return std::nullopt;
  const ir::Use& reader = readers[0];
  const ir::Variable* present =
      is_past_operand(reader) ? reader.node->output() : present_of_branches(program, reader);
  const std::vector<ir::Variable*>& outputs = program.graph().outputs();
  if (std::ranges::count(outputs, present) != 1 ||
      !std::ranges::all_of(present->uses(), takes_spare_capacity)) {
    return std::nullopt;
  }
  return std::ranges::find(outputs, present) - outputs.begin();
}

bool has_caches(const Program& program, const Program::Instruction& instruction) {
  if ((instruction.traits & ops::kAppends) != 0) {
    return instruction.operands[ops::kPastInput] != Program::kNoSlot;
  }
  return instruction.node->is("If") &&
         std::ranges::any_of(instruction.node->subgraphs(), [&](const ir::Graph* branch) {
           return std::ranges::any_of(program.body(*branch).uses(), &ParameterUse::has_free_length);
         });
}

/// For each slot, whether the new tokens' queries, keys or values are made from it.
std::vector<bool> find_token_sources(const Program& program) {
  std::vector<bool> is_source(program.variables().size());
  const auto is_marked = [&](Program::Slot slot) {
    return slot != Program::kNoSlot && is_source[slot];
  };
  const std::vector<Program::Instruction>& instructions = program.instructions();
  for (auto each = instructions.rbegin(); each != instructions.rend(); ++each) {
    if (each->is_elastic()) {
      is_source[each->operands[0]] = true;
    } else if (std::ranges::any_of(each->outputs, is_marked)) {
      for (const Program::Slot slot : each->operands) {
        if (slot != Program::kNoSlot) is_source[slot] = true;
      }
    }
  }
  return is_source;
}

}  // namespace

std::vector<ParameterUse> analyse_caches(const Program& program) {
  std::vector<ParameterUse> uses(program.parameter_count());
  if (std::ranges::none_of(program.instructions(),
                           [&](const auto& each) { return has_caches(program, each); })) {
    return uses;
  }
  const std::vector<bool> is_source = find_token_sources(program);
  for (size_t i = 0; i < uses.size(); ++i) {
    const ir::Variable& parameter = *program.variables()[i];
    uses[i] = {find_present(program, parameter),
               !is_source[i] || std::ranges::any_of(parameter.uses(), is_past_operand)};
  }
  return uses;
}

}  // namespace ferrule::runtime
