#include "tools/inspect/facts.h"

#include <algorithm>

#include "graph/constant.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "passes/simplify/inline_functions.h"

namespace ferrule::tools {
namespace {

/// Shape rules follow only some arithmetic on sizes, and later shapes may depend on the rest.
void evaluate_size_arithmetic(const ir::Node& node) {
  const auto is_small = [](const ir::Variable* variable) {
    constexpr int64_t kMostElements = 4096;
    if (variable == nullptr) return true;
    if (!variable->fact.is_concrete()) return false;
    const ir::Dim count = ir::product(*variable->fact.shape);
    return count.is_constant() && count.value() <= kMostElements;
  };
  const auto is_known = [](const ir::Variable* v) { return v == nullptr || v->fact.constant; };
  if (!node.subgraphs().empty() || ops::has_trait(node, ops::kRandom) ||
      !std::ranges::all_of(node.inputs(), is_known) ||
      !std::ranges::all_of(node.inputs(), is_small) ||
      !std::ranges::all_of(node.outputs(), is_small) ||
      std::ranges::all_of(node.outputs(), is_known)) {
    return;
  }
  std::vector<Value> values(node.inputs().size());
  std::vector<const Value*> operands(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const ir::Variable* input = node.input(i);
    if (input != nullptr) operands[i] = &(values[i] = input->fact.constant->tensor());
  }
  const std::vector<Value> results = ops::evaluate(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) == nullptr) continue;
    node.output(i)->fact = ir::Fact::of(ir::make_constant(results[i].tensor()));
  }
}

/// Calls `action` and ignores its errors, because the build reports them.
void overlooking_errors(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

void work_out_facts(ir::Graph& graph) {
  ops::set_initializer_facts(graph);
  for (ir::Node& node : graph.nodes()) {
    if (ops::try_infer_node(node, /*lenient=*/true)) {
      overlooking_errors([&] { evaluate_size_arithmetic(node); });
    }
    for (ir::Graph* body : node.subgraphs()) {
      std::vector<ir::Fact> inputs;
      overlooking_errors([&] {
        ops::Inference rule(node, ops::operand_facts(node));
        inputs = ops::make_operator(node)->body_inputs(rule, *body);
      });
      inputs.resize(body->inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) body->inputs[i]->fact = inputs[i];
      for (size_t i = 0; i < body->captures.size(); ++i) {
        body->captures[i]->fact = node.captures()[i]->fact;
      }
      work_out_facts(*body);
    }
  }
}

}  // namespace

ir::GraphPtr graph_with_facts(const ir::Model& model, const engine::Signature& signature,
                              std::span<const std::string> fed) {
  ir::GraphPtr graph = model.graph->clone();
  for (const std::string& name : fed) graph->variable(name)->initializer = nullptr;
  std::erase_if(graph->inputs, [](const ir::Variable* input) { return input->initializer; });
  engine::set_input_facts(*graph, signature);
  overlooking_errors([&] { passes::inline_functions(model, *graph); });
  // A sort that fails leaves the nodes in a worse order than the file's.
  overlooking_errors([&] {
    graph->clone()->sort();
    graph->sort();
  });
  work_out_facts(*graph);
  return graph;
}

}  // namespace ferrule::tools
