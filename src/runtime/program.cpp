#include "runtime/program.h"

#include <algorithm>

namespace ferrule::runtime {

Program::Program(std::shared_ptr<const ir::Graph> graph, std::shared_ptr<const Backend> backend)
    : graph_(std::move(graph)), backend_(std::move(backend)) {
  std::unordered_map<const ir::Variable*, Slot> slots;
  const auto define = [&](const ir::Variable* variable) {
    if (variable == nullptr) return kNoSlot;
    variables_.push_back(variable);
    return slots[variable] = static_cast<Slot>(variables_.size() - 1);
  };
  const auto read = [&](const ir::Variable* variable) {
    if (const auto found = slots.find(variable); found != slots.end()) return found->second;
    if (variable != nullptr && !variable->initializer) {
      fail(ErrorKind::InvalidModel, "\"{}\" is read before it is made", variable->name());
    }
    return define(variable);
  };

  for (const ir::Variable* input : graph_->inputs) define(input);
  for (const ir::Variable* capture : graph_->captures) define(capture);
  for (const ir::Node& node : graph_->nodes()) {
    Instruction instruction{&node, ops::make_operator(node), ops::definition_of(node).traits};
    for (const ir::Variable* operand : node.operands()) {
      instruction.operands.push_back(read(operand));
    }
    for (const ir::Variable* output : node.outputs()) instruction.outputs.push_back(define(output));
    instructions_.push_back(std::move(instruction));
    for (const ir::Graph* subgraph : node.subgraphs()) {
      bodies_[subgraph] =
          std::make_unique<Program>(std::shared_ptr<const ir::Graph>(graph_, subgraph), backend_);
    }
  }
  for (const ir::Variable* output : graph_->outputs()) outputs_.push_back(read(output));
  uses_ = analyse_caches(*this);
}

bool Program::is_cache_output(size_t output) const {
  return std::ranges::find(uses_, output, &ParameterUse::present) != uses_.end();
}

}  // namespace ferrule::runtime
