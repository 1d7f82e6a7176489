#include "tools/pad/pad.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/convert.h"
#include "base/shapes.h"
#include "engine/signature.h"
#include "graph/constant.h"
#include "ops/inference.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "passes/rewrites.h"
#include "tools/models.h"
#include "tools/pad/links.h"
#include "tools/rewrite/simplify.h"

namespace ferrule::tools {
namespace {

using ir::Node;
using ir::Variable;
using passes::Builder;
using passes::shape_of;
using passes::Variables;
using Axes = std::set<size_t>;
using NodeLinks = std::unordered_map<const Node*, std::vector<Link>>;

/// The token axes of the queries and the keys, if the node computes attention's weighted sum.
std::vector<std::pair<const Variable*, size_t>> token_axes(const Node& node) {
  const auto before_last = [&](size_t input) {
    return std::pair<const Variable*, size_t>(node.input(input),
                                              shape_of(node.input(input)).size() - 2);
  };
  const bool is_attention =
      node.is("Attention") || (node.is("MatMul") && softmax_behind(node.input(0)) != nullptr);
  if (!is_attention || passes::rank_of(node.input(0)) < 2 || passes::rank_of(node.input(1)) < 2)
    return {};
  return {before_last(0), before_last(1)};
}

/// Flood fill: all the links that are reachable from the axes in `pending`.
NodeLinks spread(const ir::Graph& graph, std::vector<std::pair<const Variable*, size_t>> pending) {
  NodeLinks waiting;
  for (const Node& node : graph.nodes()) waiting[&node] = links_of(node);
  NodeLinks reached;
  while (!pending.empty()) {
    const auto [variable, axis] = pending.back();
    pending.pop_back();
    // Stop at constants, because unrelated layers may share a weight.
    if (variable->fact.constant) continue;
    std::vector<const Node*> neighbours{variable->producer()};
    for (const ir::Use& use : variable->uses()) neighbours.push_back(use.node);
    for (const Node* node : neighbours) {
      std::erase_if(waiting[node], [&, here = std::pair(variable, axis)](const Link& link) {
        std::vector<std::pair<const Variable*, size_t>> ends;
        for (const Link::End& end : link.inputs)
          ends.emplace_back(node->input(end.operand), end.axis);
        for (const Link::End& end : link.outputs)
          ends.emplace_back(node->output(end.operand), end.axis);
        if (std::ranges::find(ends, here) == ends.end()) return false;
        pending.insert(pending.end(), ends.begin(), ends.end());
        reached[node].push_back(link);
        return true;
      });
    }
  }
  return reached;
}

/// Replaces each linked node by a padded copy, followed by a Slice for readers that need the
/// original shape.
class Padder {
 public:
  Padder(ir::Graph& graph, int opset, int64_t multiple)
      : graph_(graph), opset_(opset), multiple_(multiple) {}

  void pad(Node& node, const std::vector<Link>& links) {
    Builder add(graph_, &node);
    std::vector<Axes> input_axes(node.inputs().size());
    std::vector<Axes> output_axes(node.outputs().size());
    for (const Link& link : links) {
      for (const Link::End& end : link.inputs) input_axes[end.operand].insert(end.axis);
      for (const Link::End& end : link.outputs) output_axes[end.operand].insert(end.axis);
    }
    Variables inputs;
    for (size_t i = 0; i < input_axes.size(); ++i) {
      inputs.push_back(with_padding(add, node.input(i), input_axes[i]));
    }
    for (const Link& link : links) {
      const int64_t tokens =
          shape_of(node.input(link.inputs[0].operand))[link.inputs[0].axis].value();
      if (link.kind == Link::Kind::Masked) mask_keys(add, node, tokens, inputs);
    }
    if (node.is("Reshape")) inputs[1] = padded_target(add, node, output_axes[0]);

    const Variables outputs = passes::copy_with(add, node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      const ir::Dims shape = shape_of(node.output(i));
      Variable* unpadded = sliced(add, outputs[i], output_axes[i], shape);
      graph_.replace(node.output(i), unpadded);
      padded_copies_[unpadded] = {outputs[i], output_axes[i]};
    }
  }

  /// Makes a Shape node read the padded tensor and subtract the padding, so that the unpadded
  /// tensor need not be computed.
  void reroute_shape(Node& node) {
    const auto padded_copy = padded_copies_.find(node.input(0));
    const std::optional<ir::Dims>& sizes = node.output()->fact.elements;
    if (padded_copy == padded_copies_.end() || !sizes) return;
    Builder add(graph_, &node);
    Variable* padded = passes::copy_with(add, node, {padded_copy->second.first})[0];
    std::vector<int64_t> excess;
    for (size_t i = 0; i < sizes->size(); ++i) {
      const ir::Dim& now = padded->fact.elements.value()[i];
      excess.push_back(now.is_constant() ? (now - (*sizes)[i]).value() : 0);
    }
    graph_.replace(node.output(), op(add, "Sub", {padded, add.integers(excess)}));
  }

 private:
  Variable* op(Builder& add, const char* op_type, const Variables& inputs,
               ir::Attributes attributes = {}) const {
    Node* node =
        add.add({.op_type = op_type, .opset = opset_, .attributes = std::move(attributes)}, inputs);
    node->name = node->name.empty() ? "" : fmt::format("{}_{}", node->name, op_type);
    if (!std::ranges::all_of(inputs,
                             [](const Variable* v) { return v->fact.constant != nullptr; })) {
      return node->output();
    }
    std::vector<Value> values;
    std::vector<const Value*> operands;
    values.reserve(inputs.size());
    for (const Variable* input : inputs)
      operands.push_back(&values.emplace_back(input->fact.constant->tensor()));
    return add.constant(ops::evaluate(*node, operands)[0].tensor());
  }

  Variable* sliced(Builder& add, Variable* x, const Axes& axes, const ir::Dims& shape) const {
    if (axes.empty()) return x;
    const std::vector<int64_t> which(axes.begin(), axes.end());
    const std::vector<int64_t> starts(axes.size());
    std::vector<int64_t> ends;
    for (const size_t axis : axes) ends.push_back(shape[axis].value());
    if (opset_ < 10)
      return op(add, "Slice", {x}, {{"starts", starts}, {"ends", ends}, {"axes", which}});
    return op(add, "Slice", {x, add.integers(starts), add.integers(ends), add.integers(which)});
  }

  /// Returns `unpadded` with exactly these axes padded.
  Variable* with_padding(Builder& add, Variable* unpadded, const Axes& axes) {
    if (axes.empty()) return unpadded;
    Variable*& made = made_[{unpadded, axes}];
    if (made != nullptr) return made;
    auto [x, present] = padded_copies_.try_emplace(unpadded, unpadded, Axes()).first->second;
    Axes unwanted = present;
    std::erase_if(unwanted, [&](size_t axis) { return axes.contains(axis); });
    x = sliced(add, x, unwanted, shape_of(unpadded));
    for (const size_t axis : axes) {
      if (present.contains(axis)) continue;
      // Unlike Pad, Gather takes every type in every opset.
      const int64_t tokens = shape_of(unpadded)[axis].value();
      std::vector<int64_t> picks(round_up(tokens, multiple_), tokens - 1);
      std::iota(picks.begin(), picks.begin() + tokens, 0);
      x = op(add, "Gather", {x, add.integers(picks)}, {{"axis", static_cast<int64_t>(axis)}});
    }
    return made = x;
  }

  Variable* key_mask(Builder& add, int64_t tokens, DataType type, int64_t rows = 0) const {
    const int64_t size = round_up(tokens, multiple_);
    const bool is_bool = type == DataType::Bool;
    std::vector<float> mask;
    for (int64_t i = 0; i < std::max<int64_t>(rows, 1) * size; ++i) {
      const bool is_real = i % size < tokens;
      mask.push_back(is_bool ? static_cast<float>(is_real) : is_real ? 0 : -INFINITY);
    }
    return add.constant(
        converted(Tensor::from(rows == 0 ? Shape{size} : Shape{rows, size}, mask), type));
  }

  void mask_keys(Builder& add, const Node& node, int64_t tokens, Variables& inputs) const {
    constexpr size_t kMask = 3;
    Variable* scores = inputs[0];
    const DataType type = scores->fact.type;
    if (node.is("Attention")) {
      inputs.resize(kMask + 1);
      Variable*& mask = inputs[kMask];
      if (mask == nullptr) {
        mask = key_mask(add, tokens, type, shape_of(scores).end()[-2].value());
      } else {
        mask = op(add, mask->fact.type == DataType::Bool ? "And" : "Add",
                  {mask, key_mask(add, tokens, mask->fact.type)});
      }
      return;
    }
    // Fold the mask into an existing bias, to keep the attention pattern that runtimes fuse.
    const Node* sum = scores->producer();
    if (sum != nullptr && sum->is("Add") && passes::sole_reader(node.input(0)) != nullptr) {
      Variables terms{sum->input(0), sum->input(1)};
      Variable*& bias = terms[terms[0]->fact.constant ? 0 : 1];
      bias = op(add, "Add", {bias, key_mask(add, tokens, type)});
      inputs[0] = passes::copy_with(add, *sum, terms)[0];
    } else {
      inputs[0] = op(add, "Add", {scores, key_mask(add, tokens, type)});
    }
  }

  Variable* padded_target(Builder& add, const Node& reshape, const Axes& axes) const {
    // Replace the target's entries for padded axes by the new size. A -1 adapts by itself.
    ops::Inference rule(reshape, ops::operand_facts(reshape));
    const ir::Dims target = rule.elements(1).value_or(ir::Dims(shape_of(reshape.output()).size()));
    std::vector<int64_t> kept(target.size(), 1);
    std::vector<int64_t> added(target.size());
    for (const size_t axis : axes) {
      if (target[axis].is(-1)) continue;
      kept[axis] = 0;
      added[axis] = round_up(shape_of(reshape.output())[axis].value(), multiple_);
    }
    return op(add, "Add",
              {op(add, "Mul", {reshape.input(1), add.integers(kept)}), add.integers(added)});
  }

  ir::Graph& graph_;
  int opset_;
  int64_t multiple_;
  /// For each tensor of the model: its padded copy, and which axes of the copy are padded.
  std::unordered_map<const Variable*, std::pair<Variable*, Axes>> padded_copies_;
  std::map<std::pair<const Variable*, Axes>, Variable*> made_;
};

}  // namespace

Padded padded(const ir::Model& model, int64_t multiple) {
  Padded result{simplified(model)};
  unlist_initializers(result.model);
  ir::Graph& graph = *result.model.graph;
  engine::set_input_facts(graph, engine::declared_signature(graph));
  ops::infer_graph(graph, /*lenient=*/true);

  std::vector<std::pair<const Variable*, size_t>> seeds;
  std::vector<const Node*> seeded;
  for (const Node& node : graph.nodes()) {
    const auto axes = token_axes(node);
    result.attention_layers += axes.empty() ? 0 : 1;
    for (const auto& [variable, axis] : axes) {
      const ir::Dim& tokens = shape_of(variable)[axis];
      require(tokens.is_constant(),
              "the number of tokens is not fixed at {}. Fix the inputs' sizes with --fix-shapes",
              node.describe());
      if (tokens.value() < 2 || tokens.value() % multiple == 0) continue;
      result.sizes[tokens.value()] = round_up(tokens.value(), multiple);
      seeds.emplace_back(variable, axis);
      seeded.push_back(&node);
    }
  }
  if (result.attention_layers == 0) {
    fail(
        ErrorKind::Unsupported,
        "no attention was found: neither a MatMul of a Softmax's result, nor ONNX's Attention. Pad "
        "the model as it was exported, before another tool fused it");
  }

  const NodeLinks links = spread(graph, std::move(seeds));
  for (const Node* node : seeded) {
    if (links.contains(node)) continue;
    fail(ErrorKind::Unsupported,
         "{} cannot be padded, as it has a cache of keys or gives out its scores. Export the model "
         "without them",
         node->describe());
  }
  Padder padder(graph, opset_of(model), multiple);
  for (Node* node : graph.snapshot()) {
    if (const auto found = links.find(node); found != links.end()) {
      padder.pad(*node, found->second);
    } else if (node->is("Shape")) {
      padder.reroute_shape(*node);
    }
  }
  graph.sort();
  graph.prune();
  tidy_names(graph);
  list_initializers(result.model);
  result.model = simplified(result.model);
  return result;
}

}  // namespace ferrule::tools
