#include "passes/simplify/simplify.h"

#include "ops/operator.h"
#include "passes/fuse/blocked_matmul.h"
#include "passes/rewrites.h"
#include "passes/simplify/upcast.h"

namespace ferrule::passes {
namespace {

struct SimplifyPasses {
  explicit SimplifyPasses(bool only_folds, bool has_elastic_steps = false) {
    add_early_upcasts(basic);
    if (has_elastic_steps) add_cache_operators(basic);
    add_folding_but_for(basic, dequantizes_blocked_weights);
    if (only_folds) return;
    add_cleanups(basic);
    full = basic;
    add_weight_folding(full);
    add_phase_folding(full);
    add_batch_norm_decomposition(full);
    add_recognizers(full);
  }

  /// Runs first, so that patterns see a graph without constant arithmetic or unused readers.
  Rewriter basic;
  Rewriter full;
};

// A subgraph may be invalid for the shapes at hand and yet never run, so its errors wait until it
// does.
void simplify_graph(ir::Graph& graph, const SimplifyPasses& rewriters, bool lenient) {
  constexpr int kMostSweeps = 8;

  graph.prune();
  ops::set_initializer_facts(graph);
  rewriters.basic.sweep(graph, /*infer=*/true, lenient);
  for (int sweeps = 0; sweeps < kMostSweeps && rewriters.full.sweep(graph);) ++sweeps;

  for (const Node& node : graph.nodes()) {
    for (ir::Graph* body : node.subgraphs()) {
      pass_facts_in(node, *body);
      // A constant becomes the body's own, so that it can be folded and packed there.
      for (Variable* capture : body->captures) {
        if (!capture->fact.constant) continue;
        body->replace(capture, body->add_constant(capture->name(), capture->fact.constant));
      }
      simplify_graph(*body, rewriters, /*lenient=*/true);
    }
  }
  graph.prune();
}

}  // namespace

void pass_facts_in(const Node& node, ir::Graph& body) {
  std::vector<ir::Fact> inputs;
  try {
    ops::Inference rule(node, ops::operand_facts(node));
    inputs = ops::make_operator(node)->body_inputs(rule, body);
  } catch (const std::exception&) {
    inputs.clear();  // The node reports its fault if it ever runs.
  }
  inputs.resize(body.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) body.inputs[i]->fact = inputs[i];
  for (size_t i = 0; i < body.captures.size(); ++i)
    body.captures[i]->fact = node.captures()[i]->fact;
}

void simplify(ir::Graph& graph, bool has_elastic_steps) {
  static const SimplifyPasses plain(/*only_folds=*/false);
  static const SimplifyPasses elastic(/*only_folds=*/false, /*has_elastic_steps=*/true);
  simplify_graph(graph, has_elastic_steps ? elastic : plain, /*lenient=*/false);
}

void fold(ir::Graph& graph) {
  static const SimplifyPasses rewriters(/*only_folds=*/true);
  simplify_graph(graph, rewriters, /*lenient=*/false);
}

}  // namespace ferrule::passes
