// Convolutions that are not a layer of many constant filters on a regular grid.
#include <algorithm>
#include <numeric>

#include "backends/cpu/lowering/rewrites.h"
#include "backends/cpu/steps/conv.h"
#include "graph/constant.h"
#include "passes/fuse/fuse.h"

namespace ferrule::cpu {
namespace {

bool has_float_filters(const Node& node) {
  const Variable* x = node.input(0);
  const Variable* filters = node.input(1);
  return node.domain.empty() && x != nullptr && filters != nullptr &&
         x->fact.type == DataType::Float32 && filters->fact.type == DataType::Float32 &&
         filters->fact.is_concrete() && element_count(filters->fact.sizes()) > 0 &&
         rank_of(x) == rank_of(filters) && rank_of(x) >= 3;
}

/// passes::to_channels_last() would offer its transpose to earlier readers, which the layout pass
/// has yet to visit.
Variable* own_nhwc_copy(Builder& add, Variable* x) {
  std::vector<int64_t> order(rank_of(x));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return add.transpose(x, order);
}

Variables pack_in_each_run(Node& node, Builder& add, const Kernels& kernels) {
  if (!has_float_filters(node)) return {};
  const ConvShape conv = ConvShape::of(node);
  if (conv.groups < 1 || conv.output_channels % conv.groups != 0) return {};
  const ConvAlgorithm algorithm = conv.allows(ConvAlgorithm::Depthwise, kernels)
                                      ? ConvAlgorithm::Depthwise
                                      : ConvAlgorithm::Direct;
  if (!conv.allows(algorithm, kernels)) return {};
  const ir::Attributes attributes = packed_conv_attributes(node, algorithm, false);
  ir::Attributes packing = attributes;
  packing.set("size", conv.packed_size(algorithm, kernels));
  Variable* packed = add("ferrule.cpu::PackFilters", {node.input(1)}, packing);
  Variable* x = own_nhwc_copy(add, node.input(0));
  return {passes::to_channels_first(
      add, add("ferrule.cpu::Conv", {x, packed, node.input(2)}, attributes))};
}

/// The sampled windows become the channels of a pointwise convolution.
Variables deform_conv(Node& node, Builder& add) {
  if (!has_float_filters(node) || rank_of(node.input(0)) != 4 || node.input(2) == nullptr ||
      !node.input(1)->fact.constant || node.attributes.integer("group", 1) != 1) {
    return {};
  }
  const ConvShape conv = ConvShape::of(node);
  ir::Attributes attributes = node.attributes;
  conv.add_sizes_to(attributes);
  Variable* windows =
      add("ferrule.cpu::DeformedWindows",
          {own_nhwc_copy(add, node.input(0)), node.input(2), node.input(4)}, attributes);
  Variable* by_tap =
      add.reshape(add.transpose(node.input(1), {0, 2, 3, 1}), {conv.output_channels, -1, 1, 1});
  return {add("Conv", {passes::to_channels_first(add, windows), by_tap, node.input(3)},
              passes::marked_fp32_if(true, {}))};
}

/// A network's last layer often has one to four filters, which leave most lanes of a vector idle.
/// So each tap of the kernel's last axes becomes a filter of its own, and SumConvTaps adds them up.
Variables spread_few_filters(Node& node, Builder& add) {
  constexpr int64_t kFewFilters = 4;
  constexpr int64_t kMostColumns = 48;
  if (!has_float_filters(node) || !node.input(1)->fact.constant ||
      node.input(1)->fact.constant->quantized() != nullptr || rank_of(node.output()) < 0) {
    return {};
  }
  const ConvShape conv = ConvShape::of(node);
  const ops::WindowAttributes& window = conv.window;
  if (conv.groups != 1 || conv.output_channels > kFewFilters || conv.input_channels < 16 ||
      window.auto_pad != ops::WindowAttributes::AutoPad::NotSet || window.ceil_mode) {
    return {};
  }
  const size_t rank = window.kernel_shape.size();
  std::vector<int64_t> kept = window.kernel_shape;
  std::vector<int64_t> moved(rank, 1);
  std::vector<int64_t> kept_pads = window.pads;
  kept_pads.resize(2 * rank);
  std::vector<int64_t> moved_pads(2 * rank);
  int64_t taps = 1;
  for (size_t axis = rank; axis-- > 0;) {
    if (window.stride(axis) != 1 || taps * kept[axis] * conv.output_channels > kMostColumns) break;
    taps *= kept[axis];
    std::swap(kept[axis], moved[axis]);
    for (const size_t end : {axis, rank + axis}) std::swap(kept_pads[end], moved_pads[end]);
  }
  if (taps < 3) return {};
  std::vector<int64_t> shape{taps * conv.output_channels, conv.input_channels};
  shape.insert(shape.end(), kept.begin(), kept.end());
  Variable* filters =
      add.reshape(add.transpose(add.reshape(node.input(1), {-1, taps}), {1, 0}), shape);
  Variable* products = passes::copy_with(add, node, {node.input(0), filters},
                                         {{"kernel_shape", kept}, {"pads", kept_pads}})[0];
  ir::Attributes attributes{
      {"kernel_shape", moved}, {"pads", moved_pads}, {"output_channels", conv.output_channels}};
  if (!window.dilations.empty()) attributes.set("dilations", window.dilations);
  return {passes::to_channels_first(
      add,
      add("ferrule.cpu::SumConvTaps", {own_nhwc_copy(add, products), node.input(2)}, attributes))};
}

}  // namespace

void add_unusual_convolutions(Rewriter& rewriter) {
  rewriter.add_for({"Conv"}, spread_few_filters);
  rewriter.add_for({"DeformConv"}, deform_conv);
}

void add_fed_convolutions(Rewriter& rewriter, const Kernels& kernels) {
  rewriter.add_for({"Conv"},
                   [&](Node& node, Builder& add) { return pack_in_each_run(node, add, kernels); });
}

}  // namespace ferrule::cpu
