#include "tools/pad/links.h"

#include <algorithm>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/operator.h"
#include "passes/rewriter.h"

namespace ferrule::tools {
namespace {

using ir::Dims;
using ir::Node;
using passes::rank_of;
using passes::shape_of;
using Links = std::vector<Link>;

/// Adds to `link` the inputs, from `first` on, that have this axis of the first output under
/// broadcasting. Inputs of size 1 on that axis are left out.
void add_broadcast_inputs(const Node& node, size_t axis, size_t first, Link& link) {
  const Dims& output = shape_of(node.output());
  for (size_t i = first; i < node.inputs().size(); ++i) {
    const Dims& shape = shape_of(node.input(i));
    if (shape.size() + axis < output.size()) continue;
    const size_t own = shape.size() + axis - output.size();
    if (!shape[own].is(1)) link.inputs.push_back({i, own});
  }
}

/// A link for each axis of the first output that `is_free` selects, for nodes whose tensors all
/// have that axis at the same index.
Links aligned_links(const Node& node, size_t inputs, FunctionRef<bool(size_t)> is_free) {
  Links links;
  for (size_t axis = 0; axis < shape_of(node.output()).size(); ++axis) {
    if (!is_free(axis)) continue;
    Link& link = links.emplace_back();
    for (size_t i = 0; i < inputs; ++i) link.inputs.push_back({i, axis});
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.output(i) != nullptr) link.outputs.push_back({i, axis});
    }
  }
  return links;
}

size_t axis_attribute(const Node& node, int64_t fallback) {
  return normalize_axis(node.attributes.integer("axis", fallback), rank_of(node.input(0)));
}

Links elementwise_links(const Node& node) {
  Links links = aligned_links(node, 0, [](size_t) { return true; });
  for (size_t axis = 0; axis < links.size(); ++axis)
    add_broadcast_inputs(node, axis, 0, links[axis]);
  return links;
}

Links view_links(const Node& node) {
  const Dims& from = shape_of(node.input(0));
  const Dims& to = shape_of(node.output());
  Links links;
  for (size_t i = 0; i < from.size(); ++i) {
    for (size_t j = 0; j < to.size(); ++j) {
      if (same(from[i], to[j]) && (same(ir::product(from, 0, i), ir::product(to, 0, j)) ||
                                   same(ir::product(from, i + 1), ir::product(to, j + 1)))) {
        links.push_back({{{0, i}}, {{0, j}}});
      }
    }
  }
  return links;
}

Links transpose_links(const Node& node) {
  Links links;
  for (const int64_t from : passes::permutation_of(node)) {
    links.push_back({{{0, static_cast<size_t>(from)}}, {{0, links.size()}}});
  }
  return links;
}

Links matmul_links(const Node& node) {
  const size_t a = rank_of(node.input(0));
  const size_t b = rank_of(node.input(1));
  const size_t rank = rank_of(node.output());
  if (a < 2 || b < 2) return {};
  Links links{{{{0, a - 2}}, {{0, rank - 2}}}, {{{1, b - 1}}, {{0, rank - 1}}}};
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    add_broadcast_inputs(node, axis, 0, links.emplace_back(Link{.outputs = {{0, axis}}}));
  }
  if (softmax_behind(node.input(0)) != nullptr) {
    links.push_back({{{0, a - 1}, {1, b - 2}}, {}, Link::Kind::Summed});
  }
  return links;
}

Links gemm_links(const Node& node) {
  Link rows{{{0, node.attributes.is_nonzero("transA") ? 1U : 0U}}, {{0, 0}}};
  add_broadcast_inputs(node, 0, 2, rows);
  return {rows};
}

Links softmax_links(const Node& node) {
  const size_t last = rank_of(node.output()) - 1;
  const size_t own = axis_attribute(node, node.opset >= 13 ? -1 : 1);
  // Before opset 13, Softmax covers its axis and all later axes.
  Links links = aligned_links(
      node, 1, [&](size_t axis) { return node.opset >= 13 ? axis != own : axis < own; });
  if (own == last && node.is("Softmax")) {
    links.push_back({{{0, last}}, {{0, last}}, Link::Kind::Masked});
  }
  return links;
}

Links reduction_links(const Node& node) {
  const auto reduced = passes::reduced_axes(node);
  Links links;
  size_t to = 0;
  for (size_t from = 0; reduced && from < shape_of(node.input(0)).size(); ++from) {
    const bool is_reduced = std::ranges::count(*reduced, from) > 0;
    if (!is_reduced) links.push_back({{{0, from}}, {{0, to}}});
    to += !is_reduced || node.attributes.flag("keepdims", true) ? 1 : 0;
  }
  return links;
}

Links gather_links(const Node& node) {
  const size_t own = axis_attribute(node, 0);
  const size_t indices = rank_of(node.input(1));
  Links links;
  for (size_t axis = 0; axis < shape_of(node.input(0)).size(); ++axis) {
    if (axis != own) links.push_back({{{0, axis}}, {{0, axis < own ? axis : axis + indices - 1}}});
  }
  return links;
}

Links slice_links(const Node& node) {
  auto axes =
      node.opset < 10 ? node.attributes.integers("axes") : passes::integers_of(node.input(3));
  if (!axes || axes->empty()) return {};
  for (int64_t& axis : *axes)
    axis = static_cast<int64_t>(normalize_axis(axis, rank_of(node.output())));
  return aligned_links(node, 1, [&](size_t axis) { return std::ranges::count(*axes, axis) == 0; });
}

Links attention_links(const Node& node) {
  constexpr size_t kMask = 3;
  const auto is_there = [](const ir::Variable* variable) { return variable != nullptr; };
  if (std::ranges::count_if(node.outputs(), is_there) > 1 ||
      (node.inputs().size() > kMask &&
       std::ranges::any_of(node.inputs().subspan(kMask + 1), is_there))) {
    return {};
  }
  const auto tokens = [&](size_t input) -> Link::End {
    return {input, shape_of(node.input(input)).size() - 2};
  };
  Link queries{{tokens(0)}, {{0, tokens(0).axis}}};
  Link keys{{tokens(1), tokens(2)}, {}, Link::Kind::Masked};
  if (const Dims& mask = shape_of(node.input(kMask)); !mask.empty()) {
    if (mask.size() > 1 && !mask[mask.size() - 2].is(1)) queries.inputs.push_back(tokens(kMask));
    keys.inputs.push_back({kMask, mask.size() - 1});
  }
  return {queries, keys};
}

Links possible_links(const Node& node) {
  if (ops::has_trait(node, ops::kElementwise)) {
    return node.attributes.has("broadcast") ? Links() : elementwise_links(node);
  }
  if (ops::has_trait(node, ops::kView)) return view_links(node);
  if (node.is("Transpose")) return transpose_links(node);
  if (node.is("MatMul")) return matmul_links(node);
  if (node.is("Gemm")) return gemm_links(node);
  if (node.is("Softmax") || node.is("LogSoftmax")) return softmax_links(node);
  if (node.op_type.starts_with("Reduce")) return reduction_links(node);
  if (node.is("Gather")) return gather_links(node);
  if (node.is("Slice")) return slice_links(node);
  if (node.is("Attention")) return attention_links(node);
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) {
    const size_t first = axis_attribute(node, -1);
    Links links = aligned_links(node, 0, [&](size_t axis) { return axis < first; });
    for (size_t axis = 0; axis < first; ++axis) add_broadcast_inputs(node, axis, 0, links[axis]);
    return links;
  }
  if (node.is("Concat") || node.is("Split")) {
    const size_t own = axis_attribute(node, 0);
    return aligned_links(node, node.is("Split") ? 1 : node.inputs().size(),
                         [&](size_t axis) { return axis != own; });
  }
  return {};
}

bool is_zero(const ir::Variable* variable) {
  const ir::ConstantPtr& constant = variable->fact.constant;
  return constant && constant->size() == 1 && element_as<double>(constant->tensor()) == 0;
}

}  // namespace

std::vector<Link> links_of(const Node& node) {
  const auto is_ranked = [](const ir::Variable* v) { return v == nullptr || rank_of(v) >= 0; };
  if (!node.domain.empty() || node.input(0) == nullptr || node.output() == nullptr ||
      !std::ranges::all_of(node.inputs(), is_ranked) ||
      !std::ranges::all_of(node.outputs(), is_ranked)) {
    return {};
  }
  Links links = possible_links(node);
  std::erase_if(links, [&](const Link& link) {
    std::vector<ir::Dim> sizes;
    for (const auto& [input, axis] : link.inputs)
      sizes.push_back(shape_of(node.input(input))[axis]);
    for (const auto& [output, axis] : link.outputs)
      sizes.push_back(shape_of(node.output(output))[axis]);
    return link.inputs.empty() || !sizes[0].is_constant() || sizes[0].value() < 2 ||
           !std::ranges::all_of(sizes, [&](const ir::Dim& size) { return same(size, sizes[0]); });
  });
  return links;
}

const Node* softmax_behind(const ir::Variable* weights) {
  for (const Node* node = weights->producer(); node != nullptr && rank_of(node->output()) > 1;) {
    if (node->is("Softmax")) {
      const size_t axis = axis_attribute(*node, node->opset >= 13 ? -1 : 1);
      return axis + 1 == rank_of(node->output()) ? node : nullptr;
    }
    const ir::Variable* source = nullptr;
    if (node->is("Cast") || node->is("Identity") || node->is("Reshape")) source = node->input(0);
    // Exporters turn the NaNs of a wholly masked row into zeros.
    if (node->is("Where") && is_zero(node->input(1))) source = node->input(2);
    if (source == nullptr || rank_of(source) < 1 ||
        !same(shape_of(source).back(), shape_of(node->output()).back())) {
      return nullptr;
    }
    node = source->producer();
  }
  return nullptr;
}

}  // namespace ferrule::tools
