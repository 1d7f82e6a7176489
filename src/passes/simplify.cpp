#include "passes/simplify.h"

#include "ops/operator.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

struct Stages {
  Stages() {
    for (Rewriter* rewriter : {&basic, &full}) {
      add_folding(*rewriter);
      add_cleanups(*rewriter);
    }
    add_weight_folding(full);
    add_recognizers(full);
  }

  /// Runs first, so that the patterns meet a graph without constants' arithmetic or idle readers.
  Rewriter basic;
  Rewriter full;
};

/// Tells a subgraph what is known of its inputs and captures. A constant capture becomes an
/// initializer of its own, so that it can be folded and packed there.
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
  for (size_t i = 0; i < body.captures.size(); ++i) {
    Variable* capture = body.captures[i];
    capture->fact = node.captures()[i]->fact;
    if (capture->fact.constant) {
      body.replace(capture, body.add_constant(capture->name(), capture->fact.constant));
    }
  }
}

// A subgraph may be invalid for the shapes at hand and yet never run, so its faults wait.
void simplify_graph(ir::Graph& graph, bool lenient) {
  static const Stages stages;
  constexpr int kMostSweeps = 8;

  graph.prune();
  ops::set_initializer_facts(graph);
  stages.basic.sweep(graph, /*infer=*/true, lenient);
  for (int sweeps = 0; sweeps < kMostSweeps && stages.full.sweep(graph);) ++sweeps;

  for (const Node& node : graph.nodes()) {
    for (ir::Graph* body : node.subgraphs()) {
      pass_facts_in(node, *body);
      simplify_graph(*body, /*lenient=*/true);
    }
  }
  graph.prune();
}

}  // namespace

void simplify(ir::Graph& graph) { simplify_graph(graph, /*lenient=*/false); }

}  // namespace ferrule::passes
