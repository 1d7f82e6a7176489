// Applying rewrites to a graph.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "graph/pattern.h"
#include "ops/builder.h"
#include "passes/queries.h"

namespace ferrule::passes {

using ir::Match;
using ir::Pattern;
using ops::Builder;

/// A set of rewrites. A rewrite adds nodes through its Builder and returns what takes the place of
/// the old outputs, or nothing to decline; whatever it leaves unused is removed. It never changes a
/// node or a constant that exists, so shared weights are safe. In a subgraph it may meet an invalid
/// node, even one that lacks an input.
class Rewriter {
 public:
  using Patch = std::function<Variable*(const Match&, Builder&)>;
  /// Returns one variable for each output of the node.
  using NodePatch = std::function<Variables(Node&, Builder&)>;
  using Gate = std::function<bool(std::span<Node* const> added)>;

  /// A rewrite of whatever matches `pattern`.
  void add(const Pattern& pattern, const Patch& patch);
  /// A rewrite of single nodes of the given types, whatever their domain; of all if none is given.
  void add_for(const std::vector<std::string>& op_types, const NodePatch& patch);

  /// Has each rewrite pass `gate`, which gets the nodes that it adds. It may adapt them, or refuse.
  void set_gate(Gate gate) { gate_ = std::move(gate); }

  /// Visits each node of a sorted graph once, new ones too, and prunes the graph. With `infer`, a
  /// node's facts are inferred first; if that fails it throws, unless `lenient`. Returns whether
  /// anything changed. Does not enter subgraphs.
  bool sweep(ir::Graph& graph, bool infer = false, bool lenient = false) const;

 private:
  bool rewrite(ir::Graph& graph, Node& node) const;

  Gate gate_;
  std::vector<NodePatch> for_all_;
  std::unordered_map<std::string, std::vector<NodePatch>> by_type_;
};

/// Calls `action` on a graph, and then on each of the subgraphs that it has by then.
void for_each_graph(ir::Graph& graph, FunctionRef<void(ir::Graph&)> action);

/// Names `copy` after `x`, with a suffix, if `x` has a name from the model and `copy` has a
/// generated one.
void name_after(ir::Graph& graph, Variable* copy, const Variable& x, std::string_view suffix);

/// A copy of `node` that reads `inputs`; returns its outputs.
Variables copy_with(Builder& add, const Node& node, const Variables& inputs,
                    const ir::Attributes& changes = {});

}  // namespace ferrule::passes
