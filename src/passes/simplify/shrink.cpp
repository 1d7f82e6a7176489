#include "passes/simplify/shrink.h"

#include <algorithm>
#include <map>

#include "base/convert.h"
#include "base/data_type.h"
#include "graph/constant.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "passes/fuse/duplicates.h"
#include "passes/rewrites.h"
#include "passes/simplify/half_casts.h"
#include "passes/simplify/simplify.h"

namespace ferrule::passes {
namespace {

/// Whether a node that a rewrite has written for the newest opset means the same in an older one.
bool can_be_written_in(const Node& node, int opset) {
  static const std::map<std::string_view, int> first_opsets{{"Transpose", 1},
                                                            {"Reshape", 5},
                                                            {"Gemm", 7},
                                                            {"Softmax", 13},
                                                            {"LogSoftmax", 13},
                                                            {"HardSwish", 14},
                                                            {"LayerNormalization", 17},
                                                            {"Mish", 18},
                                                            {"Gelu", 20},
                                                            {"RMSNormalization", 23},
                                                            {"Swish", 24}};
  const auto first = first_opsets.find(node.op_type);
  if (!node.domain.empty() || first == first_opsets.end() || first->second > opset) return false;
  // Runtimes have the newer operators for few types.
  constexpr int kFirstOfTheNewer = 13;
  return first->second < kFirstOfTheNewer || node.input(0)->fact.type == DataType::Float32;
}

double stored_bytes(const ir::Fact& fact) {
  return static_cast<double>(element_count(fact.sizes())) *
         (fact.type == DataType::String ? 8 : bit_width(fact.type) / 8.0);
}

bool reads_only_constants(const Node& node) {
  return std::ranges::all_of(node.operands(),
                             [](const Variable* v) { return v == nullptr || v->fact.constant; });
}

/// Whether a node's results take no more room than it and the weights that go with it.
bool pays_for_itself(const Node& node, double slack) {
  // Other runtimes find their integer kernels by these nodes, so they are not folded.
  if (!node.domain.empty() || node.is("QuantizeLinear") || node.is("DequantizeLinear"))
    return false;
  double room = slack;
  for (const Variable* operand : node.operands()) {
    if (operand == nullptr || !operand->initializer || operand->is_output()) continue;
    const auto& uses = operand->uses();
    // The parts of a weight are often taken one by one, each leaving a smaller share to go.
    const auto folds_too = [](const ir::Use& use) { return reads_only_constants(*use.node); };
    if (std::ranges::all_of(uses, folds_too)) room += stored_bytes(operand->fact) / uses.size();
  }
  for (const Variable* output : node.outputs()) {
    if (output == nullptr) continue;
    if (!output->fact.is_concrete() || !ir::product(*output->fact.shape).is_constant())
      return false;
    room -= stored_bytes(output->fact);
  }
  return room >= 0;
}

/// Whether storing a constant node's results would round them. An engine keeps the results of
/// float16 and bfloat16 arithmetic in float32, but a file can only hold them in their own type.
bool would_be_rounded(const Node& node) {
  // An engine rounds at the model's own casts too.
  if (std::ranges::none_of(node.outputs(), is_half) ||
      std::ranges::none_of(node.inputs(), is_half) || ops::has_trait(node, ops::kView) ||
      node.is("Cast") || node.is("CastLike") || node.is("BitCast")) {
    return false;
  }
  std::vector<Value> values(node.operands().size());
  std::vector<const Value*> operands(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Variable* operand = node.operands()[i];
    if (operand == nullptr) continue;
    const Tensor stored = operand->fact.constant->tensor();
    values[i] = is_half(operand) ? converted(stored, DataType::Float32) : stored;
    operands[i] = &values[i];
  }
  const std::vector<Value> results = ops::evaluate(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    const Variable* output = node.output(i);
    if (is_half(output) && !holds_exactly(output->fact.type, results[i].tensor())) return true;
  }
  return false;
}

class Shrinker {
 public:
  explicit Shrinker(const ShrinkOptions& options) {
    const double slack = options.may_grow ? 2048 : 0;
    add_constant_folding(basic_, [=](const Node& node) {
      return pays_for_itself(node, slack) && !would_be_rounded(node);
    });
    add_cleanups(basic_);
    basic_.set_gate([opset = options.opset](std::span<Node* const> added) {
      return std::ranges::all_of(added, [&](Node* node) {
        return std::exchange(node->opset, opset) == opset || can_be_written_in(*node, opset);
      });
    });
    full_ = basic_;
    add_merges(full_);
    add_recognizers(full_);
    if (options.may_grow) add_weight_folding(full_);
  }

  void shrink(ir::Graph& graph) const {
    constexpr int kMostRounds = 8;
    graph.prune();
    ops::set_initializer_facts(graph);
    basic_.sweep(graph, /*infer=*/true, /*lenient=*/true);
    for (int round = 0; round < kMostRounds; ++round) {
      const size_t count = graph.nodes().size();
      if (full_.sweep(graph, /*infer=*/true, /*lenient=*/true)) continue;
      // This comes last, since a second reader prevents a fusion.
      merge_equal_sizes(graph);
      merge_duplicates(graph);
      if (graph.nodes().size() == count) break;
    }
    for (const Node& node : graph.nodes()) {
      for (ir::Graph* body : node.subgraphs()) {
        pass_facts_in(node, *body);
        shrink(*body);
      }
    }
    merge_equal_initializers(graph);
    merge_duplicates(graph);
  }

 private:
  Rewriter basic_;
  Rewriter full_;
};

}  // namespace

void shrink(ir::Graph& graph, const ShrinkOptions& options) { Shrinker(options).shrink(graph); }

}  // namespace ferrule::passes
