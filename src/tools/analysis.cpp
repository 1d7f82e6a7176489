#include "tools/analysis.h"

#include <algorithm>

#include "base/data_type.h"
#include "engine/signature.h"
#include "graph/constant.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "ops/schemas.h"
#include "passes/simplify/inline_functions.h"
#include "tools/models.h"

namespace ferrule::tools {
namespace {

/// True for tensors of sizes, and for tables of indices. Such a table shows whether a Gather has an
/// input's old size built in.
bool is_worth_evaluating(const ir::Fact& fact) {
  constexpr int64_t kMostIndices = 1 << 16;
  if (may_hold_sizes(fact)) return true;
  const ir::Dim count = ir::product(*fact.shape);
  return (fact.type == DataType::Int64 || fact.type == DataType::Int32) && count.is_constant() &&
         count.value() <= kMostIndices;
}

/// Constant folding for small results. Shape rules track integers only through some operators, and
/// never track floats such as Resize's scales.
void evaluate_if_small(ir::Node& node) {
  const auto is_small_constant = [](const ir::Variable* v) {
    return v == nullptr || (v->fact.constant && is_worth_evaluating(v->fact));
  };
  const auto is_open = [](const ir::Variable* v) {
    return v != nullptr && !v->fact.constant && v->fact.is_concrete() &&
           is_worth_evaluating(v->fact);
  };
  if (!node.domain.empty() || ops::has_trait(node, ops::kRandom) || !node.subgraphs().empty() ||
      !std::ranges::all_of(node.operands(), is_small_constant) ||
      !std::ranges::all_of(node.outputs(), is_open)) {
    return;
  }
  std::vector<Value> values(node.operands().size());
  std::vector<const Value*> operands(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (node.input(i) != nullptr)
      operands[i] = &(values[i] = node.input(i)->fact.constant->tensor());
  }
  const std::vector<Value> results = ops::evaluate(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    node.output(i)->fact = ir::Fact::of(ir::make_constant(results[i].tensor()));
  }
}

}  // namespace

Analysis::Analysis(const ir::Model& model, Faults faults,
                   const std::function<void(ir::Graph&, ir::Node&)>& prepare) {
  ir::Model copy = copy_of(model);
  unlist_initializers(copy);
  graph_ = copy.graph;
  passes::inline_functions(model, *graph_);
  graph_->sort();
  if (faults == Faults::Throw) ops::check_schemas(*graph_);

  for (ir::Variable* variable : graph_->variables()) variable->fact = {};
  engine::set_input_facts(*graph_, engine::declared_signature(*graph_));
  for (const ir::Variable* input : graph_->inputs) {
    if (!input->declared || !input->declared->shape) continue;
    for (size_t axis = 0; axis < input->declared->shape->size(); ++axis) {
      input_sizes_[to_string(input->fact.shape->at(axis))] = (*input->declared->shape)[axis];
    }
  }
  ops::set_initializer_facts(*graph_);
  for (ir::Node& node : graph_->nodes()) {
    if (prepare) prepare(*graph_, node);
    try {
      ops::infer_node(node);
      evaluate_if_small(node);
    } catch (const Error& error) {
      if (faults == Faults::Throw && error.kind() != ErrorKind::Unsupported) throw;
    }
  }
}

ir::Fact Analysis::type_of(const std::string& tensor) const {
  const ir::Variable* variable = graph_->find(tensor);
  if (variable == nullptr) return {};
  ir::Fact type = variable->fact.without_content();
  if (type.item) type.item = std::make_shared<const ir::Fact>(type.item->without_shapes());
  if (!type.shape) return type;
  for (ir::Dim& size : *type.shape) {
    if (size.is_constant()) continue;
    const auto found = input_sizes_.find(to_string(size));
    size = found == input_sizes_.end() ? ir::Dim() : found->second;
  }
  return type;
}

bool may_hold_sizes(const ir::Fact& fact) {
  if (!fact.shape) return true;
  if (is_floating(fact.type) && fact.shape->size() > 1) return false;
  const ir::Dim count = ir::product(*fact.shape);
  return count.is_constant() ? count.value() <= ir::Fact::kMostElements : fact.shape->size() <= 1;
}

}  // namespace ferrule::tools
