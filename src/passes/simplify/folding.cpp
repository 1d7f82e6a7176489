#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/attention/cached.h"
#include "ops/interpreter.h"
#include "passes/quantized_weights.h"
#include "passes/rewrites.h"
#include "passes/simplify/half_casts.h"
#include "passes/splice.h"

namespace ferrule::passes {
namespace {

int64_t bytes_in(const ir::Fact& fact) {
  return element_count(fact.sizes()) * static_cast<int64_t>(element_size(fact.type));
}

/// Whether a node's results are small enough to keep. Weights may be upcast, but a large tensor
/// that is made from next to nothing (ConstantOfShape, Expand) is cheaper to make than to store.
bool is_cheap_to_store(const Node& node) {
  constexpr int64_t kAlwaysFine = int64_t{4} << 20;
  constexpr int64_t kMostGrowth = 8;
  int64_t allowance = kAlwaysFine;
  for (const Variable* operand : node.operands()) {
    if (operand != nullptr) allowance += kMostGrowth * bytes_in(operand->fact);
  }
  for (const Variable* output : node.outputs()) {
    if (output == nullptr) continue;
    if (output->fact.kind != ir::Fact::Kind::Tensor || output->fact.optional) return false;
    if (!output->fact.is_concrete()) continue;
    const auto count = ir::product(*output->fact.shape);
    if (!count.is_constant() || count.value() > allowance) return false;
    allowance -= bytes_in(output->fact);
  }
  return allowance >= 0;
}

/// Whether arithmetic has made an infinite 16-bit float, which may be finite in float32.
bool may_have_overflowed(const Node& node, size_t output, const Tensor& result) {
  const auto has_infinity = [](const Tensor& tensor) {
    const Tensor fp32 = converted(tensor, DataType::Float32);
    return std::any_of(fp32.data<float>(), fp32.data<float>() + fp32.size(),
                       [](float x) { return std::isinf(x); });
  };
  const auto is_infinite = [&](const Variable* x) {
    return is_half(x) && has_infinity(x->fact.constant->tensor());
  };
  return is_half(node.output(output)) && std::ranges::any_of(node.inputs(), is_half) &&
         has_infinity(result) && std::ranges::none_of(node.inputs(), is_infinite);
}

/// The outputs of a node whose operands are all constants. Empty if one may have overflowed.
std::vector<ir::ConstantPtr> evaluated(const Node& node) {
  std::vector<Value> values(node.operands().size());
  std::vector<const Value*> operands(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Variable* operand = node.operands()[i];
    if (operand == nullptr) continue;
    // The model as read outlives the build, and so would an aligned copy of its weights. A constant
    // with many readers keeps its copy, or each would make another.
    const ir::Constant& constant = *operand->fact.constant;
    values[i] = operand->uses().size() > 4 ? constant.tensor() : constant.transient_tensor();
    operands[i] = &values[i];
  }
  if (ops::has_trait(node, ops::kView) && node.outputs().size() == 1) {
    const ir::Fact& view = node.output()->fact;
    const Tensor& x = values[0].tensor();
    if (view.is_concrete() && view.type == x.type() && element_count(view.sizes()) == x.size()) {
      return {ir::make_constant(x.reshaped(view.sizes()))};
    }
  }
  const std::vector<Value> outputs = ops::evaluate(node, operands);
  std::vector<ir::ConstantPtr> results(node.outputs().size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) == nullptr) continue;
    if (may_have_overflowed(node, i, outputs[i].tensor())) return {};
    results[i] = ir::make_constant(outputs[i].tensor());
  }
  return results;
}

Variables fold_constants(Node& node, Builder& add,
                         FunctionRef<bool(const Node&)> is_worth_storing) {
  const auto is_constant = [](const Variable* v) { return v == nullptr || v->fact.constant; };
  std::vector<ir::ConstantPtr> results(node.outputs().size());
  if (std::all_of(node.outputs().begin(), node.outputs().end(), is_constant)) {
    // An Identity that only lends an output its name would be put straight back.
    if (node.is("Identity") && node.output()->is_output()) return {};
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.output(i) != nullptr) results[i] = node.output(i)->fact.constant;
    }
  } else {
    // A subgraph may hold a random operator, or loop for ever.
    if (!std::all_of(node.operands().begin(), node.operands().end(), is_constant) ||
        ops::has_trait(node, ops::kRandom) || !node.subgraphs().empty() || must_stay_a_cast(node) ||
        !is_worth_storing(node)) {
      return {};
    }
    results = fold_quantized(node);
    if (results.empty()) results = evaluated(node);
  }

  Variables constants(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]) constants[i] = add.graph().add_constant(node.output(i)->name(), results[i]);
  }
  return constants;
}

Variables decompose_composite(Node& node, Builder& add) {
  if (node.domain == ops::kFusedDomain) return {};
  const std::unique_ptr<ops::Operator> op = ops::make_operator(node);
  const auto* composite = dynamic_cast<const ops::Composite*>(op.get());
  if (composite == nullptr) return {};
  return composite->expand(node, add, inputs_of(node));
}

Variables with_cache_operators(Node& node, Builder& add) {
  const bool is_attention = node.is("Attention") || node.op_type == "GroupQueryAttention";
  if (!is_attention || rank_of(node.output()) < 0) return {};
  const std::unique_ptr<ops::Operator> op = ops::make_operator(node);
  const auto* attention = dynamic_cast<const ops::CachingAttention*>(op.get());
  if (attention == nullptr) return {};
  Variables inputs = inputs_of(node);
  inputs.resize(std::max(inputs.size(), ops::Composite::kMostInputs));
  Variables outputs = attention->with_cache_operators(add, inputs);
  if (!outputs.empty()) outputs.resize(node.outputs().size());
  return outputs;
}

Variables take_known_branch(Node& node, Builder& add) {
  if (!node.is("If") || node.input(0) == nullptr) return {};
  const ir::ConstantPtr& condition = node.input(0)->fact.constant;
  if (!condition || condition->size() != 1) return {};
  const ir::Graph& branch =
      node.attributes.graph(element_as<bool>(condition->tensor()) ? "then_branch" : "else_branch");
  if (!branch.inputs.empty() || branch.outputs().size() != node.outputs().size()) return {};

  // Splicing removes a node, which a rewrite may not do, so a placeholder node is spliced.
  ir::Graph& graph = add.graph();
  Variables results(node.outputs().size());
  for (Variable*& result : results) result = graph.add_variable("branch");
  Node* stand_in = graph.add_node({}, {}, results, &node);
  graph.set_operands(stand_in, {}, {node.captures().begin(), node.captures().end()});
  for (Node* added : splice(graph, stand_in, branch)) ops::infer_node(*added);
  return results;
}

}  // namespace

void add_constant_folding(Rewriter& rewriter,
                          const std::function<bool(const Node&)>& is_worth_storing) {
  rewriter.add_for(
      {}, [=](Node& node, Builder& add) { return fold_constants(node, add, is_worth_storing); });
  rewriter.add_for({"If"}, take_known_branch);
}

void add_cache_operators(Rewriter& rewriter) { rewriter.add_for({}, with_cache_operators); }

void add_folding_but_for(Rewriter& rewriter, bool (*is_kept)(const Node&)) {
  add_constant_folding(rewriter,
                       [=](const Node& node) { return !is_kept(node) && is_cheap_to_store(node); });
  rewriter.add_for({}, decompose_composite);
}

void add_folding(Rewriter& rewriter) {
  add_folding_but_for(rewriter, [](const Node&) { return false; });
}

}  // namespace ferrule::passes
