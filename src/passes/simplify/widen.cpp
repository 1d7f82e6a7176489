#include "passes/simplify/widen.h"

#include <algorithm>
#include <map>

#include "graph/constant.h"
#include "ops/composite.h"
#include "ops/forms.h"
#include "passes/rewrites.h"
#include "passes/simplify/half_casts.h"

namespace ferrule::passes {
namespace {

bool is_among(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::find(op_types, node.op_type) != op_types.end();
}

bool has_constant(const Variable* x) {
  const Variable* twin = wide_twin(x);
  return x == nullptr || (twin == nullptr ? x : twin)->fact.constant;
}

bool is_foldable_when_wide(const Node& node) {
  return std::ranges::all_of(node.operands(), has_constant);
}

bool has_unknown_type(const Variable* x) {
  return x != nullptr && element_type(x->fact) == DataType::Undefined;
}

bool is_composite(const Node& node) {
  return dynamic_cast<const ops::Composite*>(ops::make_operator(node).get()) != nullptr;
}

bool has_weights_to_pack(const Node& node) {
  return is_among(node, {"Conv", "ConvTranspose", "MatMul", "Gemm", "MatMulNBits"});
}

/// Whether a node must get and give exactly the types that the model states.
bool needs_its_types(const Node& node) {
  // A user's kernel is registered as random, so that it is never folded.
  const bool is_custom = ops::has_trait(node, ops::kRandom) &&
                         (!node.domain.empty() || ops::first_opset_of(node.op_type) == 0);
  const bool makes_text = node.is("Cast") && node.output()->fact.type == DataType::String;
  const bool depends_on_bits = is_among(node, {"BitCast", "CastLike", "QuantizeLinear", "Unique"});
  const bool unpacks_weights =
      is_among(node, {"GatherBlockQuantized", "EmbedLayerNormalization"}) ||
      (node.op_type == "DequantizeLinear" && is_foldable_when_wide(node));
  return is_custom || makes_text || depends_on_bits || unpacks_weights;
}

/// Whether a node's results are exact in the type of its inputs, so that it is widened only to pass
/// a float32 value on. That keeps an embedding table, or a slice of weights, in 16 bits.
bool loses_nothing_in_halves(const Node& node) {
  return std::ranges::none_of(node.outputs(), is_half) || ops::has_trait(node, ops::kView) ||
         node.op_type.starts_with("Gather") || node.op_type.starts_with("Sequence") ||
         node.op_type.starts_with("Optional") || node.op_type.ends_with("Sequence") ||
         node.op_type.ends_with("Like") ||
         is_among(node, {"Cast", "CastItems", "Identity", "Transpose", "Slice", "Split", "Concat",
                         "Expand", "Tile", "Pad", "Where", "Compress", "Trilu", "OneHot", "TopK",
                         "DepthToSpace", "SpaceToDepth", "TensorScatter"});
}

/// Whether the kernel converts this input as it reads it: quantised weights, and caches.
bool is_read_as_stored(const Node& node, size_t input) {
  if (node.is("MatMulNBits", ops::kMicrosoftDomain)) return input >= 1 && input <= 4;
  if (node.is("GroupQueryAttention", ops::kMicrosoftDomain)) return input == 3 || input == 4;
  return node.is("WriteCache", ops::kFusedDomain) && input == 3;
}

/// Large weights are stored in float32 only where they are packed, folded away, or no larger than
/// the activation that they meet. A recurrent layer's weights or a rotary table stay in 16 bits.
bool is_cast_at_run_time(const Node& node, const Variable& x) {
  constexpr int64_t kLeastElements = 1 << 16;
  if (!x.fact.constant || x.fact.constant->size() < kLeastElements) return false;
  return !has_weights_to_pack(node) && !is_foldable_when_wide(node) && !node.is("Concat") &&
         !ops::has_trait(node, ops::kElementwise) &&
         (!is_composite(node) || node.op_type == "GroupQueryAttention");
}

/// The attributes that would make a node round by itself, set to float32.
ir::Attributes wide_attributes(const Node& node) {
  ir::Attributes changes;
  for (const char* name : {"softmax_precision", "output_dtype"}) {
    if (is_half(node.output()) &&
        node.attributes.integer(name, 0) == static_cast<int64_t>(node.output()->fact.type)) {
      changes.set(name, static_cast<int64_t>(DataType::Float32));
    }
  }
  return changes;
}

/// A variable like `x`, but of float32, that nothing makes yet.
Variable* add_wide_variable(ir::Graph& graph, const Variable& x) {
  Variable* wide = graph.add_variable(x.name());
  wide->fact = with_element_type(x.fact, DataType::Float32);
  if (x.declared) wide->declared = with_element_type(*x.declared, DataType::Float32);
  return wide;
}

/// Makes a subgraph take in float32 what it took as `x`. Returns the new input or capture.
Variable* widen_body_input(ir::Graph& body, Variable* x) {
  Variable* wide = add_wide_variable(body, *x);
  body.add_node(restoring_cast_node(wide->fact, element_type(x->fact)), {wide}, {x},
                body.nodes().empty() ? nullptr : &body.nodes().front());
  return wide;
}

/// Adds casts inside the edges of a copy of one of `node`'s subgraphs.
void widen_body_edges(const Node& node, ir::Graph& body) {
  for (Variable*& input : body.inputs) {
    if (is_half(input)) input = widen_body_input(body, input);
  }
  for (size_t i = 0; i < body.captures.size(); ++i) {
    if (wide_twin(node.captures()[i]) == nullptr) continue;
    body.captures[i] = widen_body_input(body, body.captures[i]);
  }
  Variables outputs = body.outputs();
  for (Variable*& output : outputs) {
    if (!is_half(output)) continue;
    Variable* wide = add_wide_variable(body, *output);
    body.add_node(cast_node(output->fact, DataType::Float32), {output}, {wide});
    output = wide;
  }
  body.set_outputs(std::move(outputs));
}

/// Rewrites the nodes of one graph, in order.
class Widener {
 public:
  Variables rewrite(Node& node, Builder& add) {
    const auto has_halves = [](const auto& variables) {
      return std::ranges::any_of(variables, is_half);
    };
    if (!has_halves(node.operands()) && !has_halves(node.outputs()) && node.subgraphs().empty())
      return {};
    if (needs_its_types(node)) return {};
    pending_.clear();
    Variables outputs = node.subgraphs().empty() ? wide_copy(node, add) : wide_control(node, add);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_half(node.output(i)) || is_half(outputs[i])) continue;
      const DataType type = element_type(node.output(i)->fact);
      outputs[i] = add.add(restoring_cast_node(outputs[i]->fact, type), {outputs[i]})->output();
    }
    // The casts of a rewrite that fails are removed, so only these may be shared.
    if (!outputs.empty()) casts_.merge(pending_);
    return outputs;
  }

 private:
  using Casts = std::map<std::pair<const Variable*, bool>, Variable*>;

  Variable* widened(const Node& reader, Variable* x, Builder& add) {
    if (Variable* twin = wide_twin(x)) return twin;
    const bool waits = is_cast_at_run_time(reader, *x);
    if (const auto found = casts_.find({x, waits}); found != casts_.end()) return found->second;
    Variable*& cast = pending_[{x, waits}];
    if (cast == nullptr) {
      cast =
          add.add(waits ? run_time_cast_node(x->fact) : cast_node(x->fact, DataType::Float32), {x})
              ->output();
    }
    return cast;
  }

  Variables wide_copy(const Node& node, Builder& add) {
    const bool follows = std::ranges::any_of(node.inputs(), wide_twin);
    if (!follows && loses_nothing_in_halves(node)) return {};
    if (node.is("Cast") || node.is("CastItems", ops::kFusedDomain)) {
      const DataType to = element_type(node.output()->fact);
      const bool is_idle = to == DataType::Float32 || to == element_type(node.input(0)->fact);
      if (is_idle) return {wide_twin(node.input(0))};
    }
    // An input of unknown type could be an index, except in a product.
    if (std::ranges::any_of(node.inputs(), has_unknown_type) && !has_weights_to_pack(node))
      return {};

    Variables inputs = inputs_of(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Variable*& x = inputs[i];
      if (is_read_as_stored(node, i) && wide_twin(x) == nullptr) continue;
      if (is_half(x) || has_unknown_type(x)) x = widened(node, x, add);
    }
    const ir::Attributes changes = wide_attributes(node);
    if (inputs == inputs_of(node) && changes.all().empty()) return {};
    const Variables outputs = copy_with(add, node, inputs, changes);
    // Inference has given new symbols to sizes that depend on data, but readers know the old ones.
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != nullptr && outputs[i]->fact.shape && node.output(i)->fact.shape)
        outputs[i]->fact.shape = node.output(i)->fact.shape;
    }
    return outputs;
  }

  Variables wide_control(Node& node, Builder& add) {
    Variables edges = inputs_of(node);
    edges.insert(edges.end(), node.outputs().begin(), node.outputs().end());
    for (const ir::Graph* body : node.subgraphs()) {
      edges.insert(edges.end(), body->inputs.begin(), body->inputs.end());
      edges.insert(edges.end(), body->outputs().begin(), body->outputs().end());
    }
    // Both sides of an edge must change together, which needs the types of both.
    if (std::ranges::any_of(edges, has_unknown_type) ||
        (std::ranges::none_of(edges, is_half) && std::ranges::none_of(node.captures(), wide_twin)))
      return {};

    Variables inputs = inputs_of(node);
    for (Variable*& x : inputs) {
      if (is_half(x)) x = widened(node, x, add);
    }
    Variables captures(node.captures().begin(), node.captures().end());
    for (Variable*& x : captures) {
      if (Variable* twin = wide_twin(x)) x = twin;
    }
    Variables outputs(node.outputs().size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Variable* old = node.output(i);
      if (old == nullptr) continue;
      outputs[i] = add.graph().add_variable(old->name());
      outputs[i]->fact = is_half(old) ? with_element_type(old->fact, DataType::Float32) : old->fact;
    }
    Node* copy = add.graph().add_node(ir::deep_copy(node), {}, outputs, &node);
    add.graph().set_operands(copy, inputs, captures);
    for (ir::Graph* body : copy->subgraphs()) widen_body_edges(node, *body);
    return outputs;
  }

  Casts casts_;
  Casts pending_;
};

}  // namespace

void name_wide_twin(ir::Graph& graph, const Variable& x) {
  if (Variable* twin = wide_twin(&x)) name_after(graph, twin, x, ir::kWideSuffix);
}

void add_early_widening(Rewriter& rewriter) {
  rewriter.add_for({}, [](Node& node, Builder& add) {
    const bool makes_halves = std::ranges::any_of(node.outputs(), is_half);
    if (!node.subgraphs().empty() ||
        (!makes_halves && std::ranges::none_of(node.inputs(), wide_twin))) {
      return Variables();
    }
    const bool is_due = is_foldable_when_wide(node) || (makes_halves && is_composite(node));
    return is_due ? Widener().rewrite(node, add) : Variables();
  });
}

void widen_halves(ir::Graph& graph) {
  if (std::ranges::none_of(graph.variables(), is_half) &&
      std::ranges::all_of(graph.nodes(), [](const Node& node) { return node.subgraphs().empty(); }))
    return;
  Widener widener;
  Rewriter widening;
  widening.add_for({}, [&](Node& node, Builder& add) { return widener.rewrite(node, add); });
  if (!widening.sweep(graph) && std::ranges::none_of(graph.variables(), is_half)) return;
  Rewriter folding;
  add_folding(folding);
  folding.sweep(graph);
  Rewriter weight_folding;
  add_weight_folding(weight_folding);
  weight_folding.sweep(graph);
}

}  // namespace ferrule::passes
