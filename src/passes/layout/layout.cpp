#include <algorithm>
#include <numeric>

#include "graph/constant.h"
#include "ops/operator.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// Where an axis of an NCHW tensor lies in NHWC (channels-last).
int64_t moved_axis(int64_t axis, int64_t rank) {
  axis = static_cast<int64_t>(normalize_axis(axis, rank));
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

std::vector<int64_t> moved_axes(std::vector<int64_t> axes, int64_t rank) {
  for (int64_t& axis : axes) axis = moved_axis(axis, rank);
  return axes;
}

std::vector<int64_t> every_axis(int64_t rank) {
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Marks the transposes that lowering makes. These are moved even where that adds other transposes.
constexpr std::string_view kLayoutMark = "from_channels_last";

bool has_marked_source(const Variable* x) {
  return nhwc_source(x) != nullptr && x->producer()->attributes.has(kLayoutMark);
}

Variables back_to_channels_first(Builder& add, Variables outputs) {
  for (Variable*& output : outputs) {
    if (output != nullptr) output = to_channels_first(add, output);
  }
  return outputs;
}

/// For nodes that treat all their inputs alike.
Variables move_past_all_inputs(Node& node, Builder& add) {
  const int64_t rank = rank_of(node.output());
  const bool is_concat = node.is("Concat");
  const auto leads = [&](const Variable* x) {
    return nhwc_source(x) != nullptr && rank_of(x) == rank;
  };
  const auto is_ranked = [](const Variable* x) { return x == nullptr || rank_of(x) >= 0; };
  const bool broadcasts =
      node.opset >= 7 || node.inputs().size() == 1 || node.domain.starts_with(ops::kFusedDomain);
  if (!std::any_of(node.inputs().begin(), node.inputs().end(), leads) ||
      !std::all_of(node.inputs().begin(), node.inputs().end(), is_ranked) ||
      !(is_concat || (ops::has_trait(node, ops::kElementwise) && broadcasts))) {
    return {};
  }
  Variables inputs = inputs_of(node);
  const auto is_free = [&](const Variable* x) {
    return x == nullptr || x->fact.constant || leads(x);
  };
  if (!std::any_of(inputs.begin(), inputs.end(), has_marked_source) &&
      (rank < 4 || !std::all_of(inputs.begin(), inputs.end(), is_free))) {
    return {};
  }
  for (Variable*& input : inputs) {
    if (input == nullptr) continue;
    if (!is_concat && !leads(input) && ir::product(shape_of(input)).is(1)) continue;
    if (rank_of(input) < rank) {
      input = add("Unsqueeze", {input, add.integers(every_axis(rank - rank_of(input)))});
    }
    input = to_channels_last(add, input);
  }
  ir::Attributes changes{{ir::kChannelsLastMark, 1}};
  if (is_concat) changes.set("axis", moved_axis(node.attributes.integer("axis", 1), rank));
  return back_to_channels_first(add, copy_with(add, node, inputs, changes));
}

/// A node's inputs, with the first replaced by its NHWC source. Empty if it has none.
Variables nhwc_inputs(const Node& node) {
  if (!node.domain.empty() || !has_marked_source(node.input(0))) return {};
  Variables inputs = inputs_of(node);
  inputs[0] = nhwc_source(inputs[0]);
  return inputs;
}

/// For nodes whose only reference to an axis is the attribute "axis".
Variables move_past_one_axis(Node& node, Builder& add) {
  const Variables inputs = nhwc_inputs(node);
  if (inputs.empty() || (!node.is("Split") && node.opset < 13)) return {};
  const int64_t axis = node.attributes.integer("axis", node.is("Split") ? 0 : -1);
  return back_to_channels_first(
      add, copy_with(add, node, inputs, {{"axis", moved_axis(axis, rank_of(inputs[0]))}}));
}

Variables move_past_slice(Node& node, Builder& add) {
  constexpr size_t kAxes = 3;
  Variables inputs = nhwc_inputs(node);
  if (inputs.empty() || node.opset < 10 || rank_of(node.input(1)) != 1) return {};
  inputs.resize(std::max(inputs.size(), kAxes + 1));
  const Dim count = shape_of(inputs[1])[0];
  if (!count.is_constant() || count.value() > rank_of(inputs[0])) return {};
  const auto axes =
      inputs[kAxes] == nullptr ? every_axis(count.value()) : integers_of(inputs[kAxes]);
  if (!axes) return {};
  inputs[kAxes] =
      add.cast(add.integers(moved_axes(*axes, rank_of(inputs[0]))), inputs[1]->fact.type);
  return back_to_channels_first(add, copy_with(add, node, inputs));
}

Variables move_past_pad(Node& node, Builder& add) {
  constexpr size_t kAxes = 3;
  Variables inputs = nhwc_inputs(node);
  if (inputs.empty() || node.opset < 11) return {};
  inputs.resize(kAxes + 1);
  const int64_t rank = rank_of(inputs[0]);
  const auto axes = inputs[kAxes] == nullptr ? every_axis(rank) : integers_of(inputs[kAxes]);
  if (!axes) return {};
  inputs[kAxes] = add.integers(moved_axes(*axes, rank));
  return {to_channels_first(add, add("Pad", inputs, node.attributes))};
}

Variables move_past_resize(Node& node, Builder& add) {
  const Variables inputs = nhwc_inputs(node);
  if (inputs.empty()) return {};
  const int64_t rank = rank_of(inputs[0]);
  const std::vector<int64_t>& axes = node.attributes.integers("axes");
  return back_to_channels_first(
      add, copy_with(add, node, inputs,
                     {{"axes", moved_axes(axes.empty() ? every_axis(rank) : axes, rank)}}));
}

Variables move_past_reduction(Node& node, Builder& add) {
  const Variables inputs = nhwc_inputs(node);
  if (inputs.empty()) return {};
  const int64_t rank = rank_of(inputs[0]);
  std::string op_type = node.op_type;
  auto axes = reduced_axes(node);
  if (op_type.starts_with("Global")) {
    op_type = node.is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean";
    axes = every_axis(rank);
    axes->erase(axes->begin(), axes->begin() + 2);
  }
  if (!axes || axes->empty()) return {};
  Variable* kept =
      to_channels_first(add, add(op_type, {inputs[0], add.integers(moved_axes(*axes, rank))}));
  return {node.attributes.flag("keepdims", true) ? kept
                                                 : add("Squeeze", {kept, add.integers(*axes)})};
}

/// For a reshape of the spatial axes alone, as between an image and its tokens.
Variables move_past_reshape(Node& node, Builder& add) {
  Variable* source = node.domain.empty() ? nhwc_source(node.input(0)) : nullptr;
  const Dims& from = shape_of(node.input(0));
  Dims to = shape_of(node.output());
  if (source == nullptr || to.size() < 3 || !same(from[0], to[0]) || !same(from[1], to[1]))
    return {};
  std::rotate(to.begin() + 1, to.begin() + 2, to.end());
  const auto target = constant_target(shape_of(source), to);
  if (!target) return {};
  return {to_channels_first(add, add.reshape(source, *target))};
}

Variables move_past_dynamic_quantize(Node& node, Builder& add) {
  const Variables inputs = nhwc_inputs(node);
  if (inputs.empty() || node.output() == nullptr) return {};
  Variables outputs = copy_with(add, node, inputs);
  outputs[0] = to_channels_first(add, outputs[0]);
  return outputs;
}

Variables move_past_shape(Node& node, Builder& add) {
  const Variables inputs = nhwc_inputs(node);
  if (inputs.empty()) return {};
  const int64_t rank = rank_of(inputs[0]);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t axis = node.attributes.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  std::vector<int64_t> axes;
  for (int64_t axis = bound("start", 0); axis < bound("end", rank); ++axis) axes.push_back(axis);
  return {add("Gather", {add("Shape", inputs), add.integers(moved_axes(axes, rank))})};
}

}  // namespace

Variable* nhwc_source(const Variable* x) {
  const Node* producer = x == nullptr ? nullptr : x->producer();
  if (producer == nullptr || !producer->is("Transpose") || rank_of(x) < 3) return nullptr;
  return permutation_of(*producer) == moved_axes(every_axis(rank_of(x)), rank_of(x))
             ? producer->input(0)
             : nullptr;
}

Variable* to_channels_last(Builder& add, Variable* x) {
  if (Variable* source = nhwc_source(x)) return source;
  std::vector<int64_t> permutation = every_axis(rank_of(x));
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  // Several readers share one transpose. Sweeps go forwards, so an existing one comes before this
  // reader.
  for (const ir::Use& use : x->uses()) {
    const Node& reader = *use.node;
    if (reader.is("Transpose") && reader.attributes.has("to_channels_last") &&
        !reader.output()->uses().empty()) {
      return reader.output();
    }
  }
  return add("Transpose", {x}, {{"perm", permutation}, {"to_channels_last", 1}});
}

Variable* to_channels_first(Builder& add, Variable* x) {
  return add(
      "Transpose", {x},
      {{"perm", moved_axes(every_axis(rank_of(x)), rank_of(x))}, {std::string(kLayoutMark), 1}});
}

void name_nhwc_source(ir::Graph& graph, const Variable& x) {
  if (has_marked_source(&x)) name_after(graph, nhwc_source(&x), x, ir::kChannelsLastSuffix);
}

void add_layout_propagation(Rewriter& rewriter) {
  rewriter.add_for({}, move_past_all_inputs);
  rewriter.add_for({"Split", "Softmax", "LogSoftmax"}, move_past_one_axis);
  rewriter.add_for({"Slice"}, move_past_slice);
  rewriter.add_for({"Pad"}, move_past_pad);
  rewriter.add_for({"Resize", "Upsample"}, move_past_resize);
  rewriter.add_for({"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2",
                    "GlobalAveragePool", "GlobalMaxPool"},
                   move_past_reduction);
  rewriter.add_for({"Reshape", "Squeeze", "Unsqueeze"}, move_past_reshape);
  rewriter.add_for({"DynamicQuantizeLinear"}, move_past_dynamic_quantize);
  rewriter.add_for({"Shape"}, move_past_shape);
}

}  // namespace ferrule::passes
