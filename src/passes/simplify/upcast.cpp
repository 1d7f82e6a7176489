#include "passes/simplify/upcast.h"

#include <algorithm>
#include <map>

#include "graph/constant.h"
#include "ops/composite.h"
#include "ops/schemas.h"
#include "passes/rewrites.h"
#include "passes/simplify/half_casts.h"

namespace ferrule::passes {
namespace {

bool is_among(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::find(op_types, node.op_type) != op_types.end();
}

bool has_constant(const Variable* x) {
  const Variable* source = fp32_source(x);
  return x == nullptr || (source == nullptr ? x : source)->fact.constant;
}

bool is_foldable_in_fp32(const Node& node) {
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
      (node.op_type == "DequantizeLinear" && is_foldable_in_fp32(node));
  return is_custom || makes_text || depends_on_bits || unpacks_weights;
}

/// Whether a node's results are exact in the type of its inputs, so that it is upcast only to pass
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

/// Whether the kernel converts this input as it reads it: quantized weights, experts' weights, and
/// caches.
bool is_read_as_stored(const Node& node, size_t input) {
  if (node.is("MatMulNBits", ops::kMicrosoftDomain)) return input >= 1 && input <= 4;
  if (node.is("MoE", ops::kMicrosoftDomain) || node.is("QMoE", ops::kMicrosoftDomain)) {
    return input >= 2 && input <= 13;
  }
  if (node.is("MRotaryEmbedding", ops::kMicrosoftDomain)) return input >= 2;
  if (node.is("GroupQueryAttention", ops::kMicrosoftDomain)) return input == 3 || input == 4;
  if (ops::has_trait(node, ops::kAppends)) return input == ops::kPastInput;
  return node.is("WriteCache", ops::kFusedDomain) && input == 3;
}

/// Large weights are stored in float32 only where they are packed, folded away, or no larger than
/// the activation that they meet. A recurrent layer's weights or a rotary table stay in 16 bits.
bool is_cast_at_run_time(const Node& node, const Variable& x) {
  constexpr int64_t kLeastElements = 1 << 16;
  if (!x.fact.constant || x.fact.constant->size() < kLeastElements) return false;
  return !has_weights_to_pack(node) && !is_foldable_in_fp32(node) && !node.is("Concat") &&
         !ops::has_trait(node, ops::kElementwise) &&
         (!is_composite(node) || node.op_type == "GroupQueryAttention");
}

/// The attributes that would make a node round by itself, set to float32.
ir::Attributes fp32_attributes(const Node& node) {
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
Variable* add_fp32_variable(ir::Graph& graph, const Variable& x) {
  Variable* fp32 = graph.add_variable(x.name());
  fp32->fact = with_element_type(x.fact, DataType::Float32);
  if (x.declared) fp32->declared = with_element_type(*x.declared, DataType::Float32);
  return fp32;
}

/// Makes a subgraph take in float32 what it took as `x`. Returns the new input or capture.
Variable* upcast_body_input(ir::Graph& body, Variable* x) {
  Variable* fp32 = add_fp32_variable(body, *x);
  body.add_node(restoring_cast_node(fp32->fact, element_type(x->fact)), {fp32}, {x},
                body.nodes().empty() ? nullptr : &body.nodes().front());
  return fp32;
}

/// Adds casts inside the edges of a copy of one of `node`'s subgraphs.
void upcast_body_edges(const Node& node, ir::Graph& body) {
  for (Variable*& input : body.inputs) {
    if (is_half(input)) input = upcast_body_input(body, input);
  }
  for (size_t i = 0; i < body.captures.size(); ++i) {
    if (fp32_source(node.captures()[i]) == nullptr) continue;
    body.captures[i] = upcast_body_input(body, body.captures[i]);
  }
  Variables outputs = body.outputs();
  for (Variable*& output : outputs) {
    if (!is_half(output)) continue;
    Variable* fp32 = add_fp32_variable(body, *output);
    body.add_node(cast_node(output->fact, DataType::Float32), {output}, {fp32});
    output = fp32;
  }
  body.set_outputs(std::move(outputs));
}

/// Rewrites the nodes of one graph, in order.
class Upcaster {
 public:
  Variables rewrite(Node& node, Builder& add) {
    const auto has_halves = [](const auto& variables) {
      return std::ranges::any_of(variables, is_half);
    };
    if (!has_halves(node.operands()) && !has_halves(node.outputs()) && node.subgraphs().empty())
      return {};
    if (needs_its_types(node)) return {};
    pending_.clear();
    Variables outputs = node.subgraphs().empty() ? fp32_copy(node, add) : fp32_control(node, add);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_half(node.output(i)) || is_half(outputs[i])) continue;
      const DataType type = element_type(node.output(i)->fact);
      outputs[i] = add.add(restoring_cast_node(outputs[i]->fact, type), {outputs[i]})->output();
    }
    // The casts of a rewrite that fails are removed, so only those of one that succeeds may be
    // shared.
    if (!outputs.empty()) casts_.merge(pending_);
    return outputs;
  }

 private:
  using Casts = std::map<std::pair<const Variable*, bool>, Variable*>;

  Variable* upcast(const Node& reader, Variable* x, Builder& add) {
    if (Variable* source = fp32_source(x)) return source;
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

  Variables fp32_copy(const Node& node, Builder& add) {
    const bool follows = std::ranges::any_of(node.inputs(), fp32_source);
    if (!follows && loses_nothing_in_halves(node)) return {};
    if (node.is("Cast") || node.is("CastItems", ops::kFusedDomain)) {
      const DataType to = element_type(node.output()->fact);
      const bool is_idle = to == DataType::Float32 || to == element_type(node.input(0)->fact);
      if (is_idle) return {fp32_source(node.input(0))};
    }
    // An input of unknown type could be an index, except in a MatMul or a convolution.
    if (std::ranges::any_of(node.inputs(), has_unknown_type) && !has_weights_to_pack(node))
      return {};

    Variables inputs = inputs_of(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Variable*& x = inputs[i];
      if (is_read_as_stored(node, i) && fp32_source(x) == nullptr) continue;
      if (is_half(x) || has_unknown_type(x)) x = upcast(node, x, add);
    }
    const ir::Attributes changes = fp32_attributes(node);
    if (inputs == inputs_of(node) && changes.all().empty()) return {};
    const Variables outputs = copy_with(add, node, inputs, changes);
    // Inference has given new symbols to sizes that depend on data, but readers know the old ones.
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != nullptr && outputs[i]->fact.shape && node.output(i)->fact.shape)
        outputs[i]->fact.shape = node.output(i)->fact.shape;
    }
    return outputs;
  }

  Variables fp32_control(Node& node, Builder& add) {
    Variables edges = inputs_of(node);
    edges.insert(edges.end(), node.outputs().begin(), node.outputs().end());
    for (const ir::Graph* body : node.subgraphs()) {
      edges.insert(edges.end(), body->inputs.begin(), body->inputs.end());
      edges.insert(edges.end(), body->outputs().begin(), body->outputs().end());
    }
    // Both sides of an edge must change together, which needs the types of both.
    if (std::ranges::any_of(edges, has_unknown_type) ||
        (std::ranges::none_of(edges, is_half) &&
         std::ranges::none_of(node.captures(), fp32_source)))
      return {};

    Variables inputs = inputs_of(node);
    for (Variable*& x : inputs) {
      if (is_half(x)) x = upcast(node, x, add);
    }
    Variables captures(node.captures().begin(), node.captures().end());
    for (Variable*& x : captures) {
      if (Variable* source = fp32_source(x)) x = source;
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
    for (ir::Graph* body : copy->subgraphs()) upcast_body_edges(node, *body);
    return outputs;
  }

  Casts casts_;
  Casts pending_;
};

}  // namespace

void name_fp32_source(ir::Graph& graph, const Variable& x) {
  if (Variable* source = fp32_source(&x)) name_after(graph, source, x, ir::kFp32Suffix);
}

void add_early_upcasts(Rewriter& rewriter) {
  rewriter.add_for({}, [](Node& node, Builder& add) {
    const bool makes_halves = std::ranges::any_of(node.outputs(), is_half);
    if (!node.subgraphs().empty() ||
        (!makes_halves && std::ranges::none_of(node.inputs(), fp32_source))) {
      return Variables();
    }
    const bool is_due = is_foldable_in_fp32(node) || (makes_halves && is_composite(node));
    return is_due ? Upcaster().rewrite(node, add) : Variables();
  });
}

void upcast_halves(ir::Graph& graph) {
  if (std::ranges::none_of(graph.variables(), is_half) &&
      std::ranges::all_of(graph.nodes(), [](const Node& node) { return node.subgraphs().empty(); }))
    return;
  Upcaster upcaster;
  Rewriter upcasting;
  upcasting.add_for({}, [&](Node& node, Builder& add) { return upcaster.rewrite(node, add); });
  if (!upcasting.sweep(graph) && std::ranges::none_of(graph.variables(), is_half)) return;
  Rewriter folding;
  add_folding(folding);
  folding.sweep(graph);
  Rewriter weight_folding;
  add_weight_folding(weight_folding);
  weight_folding.sweep(graph);
}

}  // namespace ferrule::passes
