// Applying rewrites to a graph.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "graph/pattern.h"
#include "ops/builder.h"

namespace ferrule::passes {

using ir::Dim;
using ir::Dims;
using ir::Match;
using ir::Node;
using ir::Pattern;
using ir::Variable;
using ops::Builder;
using Variables = std::vector<Variable*>;

/// A set of rewrites. A rewrite adds nodes through its Builder and returns what takes the place of
/// the old outputs, or nothing to decline; whatever it leaves unused is removed. It never changes a
/// node or a constant that exists, so shared weights are safe.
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

/// Gives `twin` the name of `x` and a suffix, if `x` has a lasting name and `twin` has none.
void name_after(ir::Graph& graph, Variable* twin, const Variable& x, std::string_view suffix);

// What rewrites often ask.

/// The rank, or -1 if it is not known.
int64_t rank_of(const Variable* variable);
/// The shape; empty if the rank is not known.
const Dims& shape_of(const Variable* variable);
/// Whether the two certainly have one shape.
bool same_shape(const Variable* a, const Variable* b);
/// The content of an integer constant.
std::optional<std::vector<int64_t>> integers_of(const Variable* variable);
/// The one node that reads `variable`, once; null if there are others or it is a graph output.
Node* sole_reader(const Variable* variable);
/// The permutation of a Transpose node; empty if it is not known.
std::vector<int64_t> permutation_of(const Node& transpose);
/// The permutation that does `first` and then `second`. An empty one changes nothing.
std::vector<int64_t> composed(const std::vector<int64_t>& first, std::vector<int64_t> second);
/// The sorted axes that a reduction node reduces, if they are known.
std::optional<std::vector<int64_t>> reduced_axes(const Node& node);
/// The elements of a float32 constant that, broadcast against a tensor of rank `rank`, varies only
/// along `axis`, where that tensor has size `size`; one element for each position on the axis.
std::optional<std::vector<float>> along_axis(const Variable* constant, size_t rank, size_t axis,
                                             int64_t size);
/// A copy of `node` that reads `inputs`; returns its outputs.
Variables copy_with(Builder& add, const Node& node, const Variables& inputs,
                    const ir::Attributes& changes = {});

}  // namespace ferrule::passes
