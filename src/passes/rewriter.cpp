#include "passes/rewriter.h"

#include <algorithm>

#include "ops/inference.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

bool is_needed(const Node& node) {
  return std::any_of(node.outputs().begin(), node.outputs().end(),
                     [](const Variable* output) { return output != nullptr && output->is_read(); });
}

/// Disconnects a node that nothing needs, and those that only it needed, so that they no longer
/// count as readers. They stay in the list until the graph is pruned.
void release(ir::Graph& graph, Node* first) {
  for (std::vector<Node*> stack{first}; !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (node == nullptr || is_needed(*node)) continue;
    for (const Variable* operand : node->operands()) {
      if (operand != nullptr) stack.push_back(operand->producer());
    }
    graph.set_operands(node, {});
  }
}

}  // namespace

void Rewriter::add(const Pattern& pattern, const Patch& patch) {
  add_for(pattern.root_types(), [pattern, patch](Node& node, Builder& add) {
    Variables result;
    Match::find(pattern, node.output(), [&](const Match& match) {
      if (Variable* replacement = patch(match, add)) result = {replacement};
      return !result.empty();
    });
    return result;
  });
}

void Rewriter::add_for(const std::vector<std::string>& op_types, const NodePatch& patch) {
  if (op_types.empty()) for_all_.push_back(patch);
  for (const std::string& op_type : op_types) by_type_[op_type].push_back(patch);
}

bool Rewriter::rewrite(ir::Graph& graph, Node& node) const {
  const auto attempt = [&](const NodePatch& patch) {
    Builder add(graph, &node);
    Variables results;
    try {
      results = patch(node, add);
    } catch (const Error& error) {
      // The node is invalid. It is left as it is, so that it reports the error under its own name
      // if it runs.
      if (error.kind() == ErrorKind::Limit || error.kind() == ErrorKind::File) throw;
    }
    if (gate_ && !results.empty() && !gate_(add.added())) return false;
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.output(i) != nullptr && results[i] != nullptr) {
        graph.replace(node.output(i), results[i]);
        name_nhwc_source(graph, *results[i]);
        name_fp32_source(graph, *results[i]);
      }
    }
    return !results.empty();
  };
  if (std::any_of(for_all_.begin(), for_all_.end(), attempt)) return true;
  const auto found = by_type_.find(node.op_type);
  return found != by_type_.end() &&
         std::any_of(found->second.begin(), found->second.end(), attempt);
}

bool Rewriter::sweep(ir::Graph& graph, bool infer, bool lenient) const {
  bool changed = false;
  std::list<Node>& nodes = graph.nodes();
  // Far more than any model needs: rewrites that undo each other must not hang a build.
  size_t allowance = 100'000 + 100 * nodes.size();
  for (auto at = nodes.begin(); at != nodes.end();) {
    Node& node = *at;
    if (!is_needed(node) || (infer && !ops::try_infer_node(node, lenient))) {
      ++at;
      continue;
    }

    const bool is_first = at == nodes.begin();
    const auto previous = is_first ? at : std::prev(at);
    const bool rewritten = allowance > 0 && rewrite(graph, node);
    allowance -= rewritten ? 1 : 0;
    const auto first_added = is_first ? nodes.begin() : std::next(previous);
    for (auto made = std::next(at); made != first_added;) release(graph, &*--made);
    at = rewritten ? first_added : std::next(at);
    changed |= rewritten;
  }
  graph.prune();
  return changed;
}

void for_each_graph(ir::Graph& graph, FunctionRef<void(ir::Graph&)> action) {
  action(graph);
  for (const Node& node : graph.nodes()) {
    for (ir::Graph* body : node.subgraphs()) for_each_graph(*body, action);
  }
}

void name_after(ir::Graph& graph, Variable* copy, const Variable& x, std::string_view suffix) {
  const std::string name = x.name() + std::string(suffix);
  if (!x.has_generated_name() && copy->has_generated_name() && graph.find(name) == nullptr) {
    graph.rename(copy, name);
  }
}

Variables copy_with(Builder& add, const Node& node, const Variables& inputs,
                    const ir::Attributes& changes) {
  ir::NodeInfo info = node;
  for (const ir::Attribute& change : changes.all())
    info.attributes.set(change.name, change.content);
  std::vector<bool> wanted;
  for (const Variable* output : node.outputs()) wanted.push_back(output != nullptr);
  const Node* copy = add.add(std::move(info), inputs, wanted);
  return {copy->outputs().begin(), copy->outputs().end()};
}

}  // namespace ferrule::passes
