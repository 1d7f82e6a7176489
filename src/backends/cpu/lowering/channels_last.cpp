#include <algorithm>
#include <numeric>

#include "backends/cpu/gemm.h"
#include "backends/cpu/lowering/rewrites.h"
#include "backends/cpu/steps/conv.h"
#include "ops/composite.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

using passes::to_channels_first;
using passes::to_channels_last;

/// Repeats each channel of an NHWC image `times` times.
Variable* repeat_channels(Builder& add, Variable* x, int64_t channels, int64_t times) {
  std::vector<int64_t> indices(channels * times);
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i / times;
  return add("Gather", {x, add.integers(indices)}, {{"axis", -1}});
}

Variables conv_channels_last(Node& node, Builder& add) {
  if (node.domain != ops::kFusedDomain || node.attributes.flag(ir::kChannelsLastMark)) return {};
  Variables inputs{node.input(0), node.input(1), node.input(ops::kBiasInput),
                   node.input(ops::kResidualInput)};
  if (rank_of(inputs[0]) < 0) {
    // The weights give the input's rank, and this identity transpose checks it at run time. Adding
    // the node again with that rank checks its other shapes.
    std::vector<int64_t> axes(rank_of(inputs[1]));
    std::iota(axes.begin(), axes.end(), 0);
    inputs[0] = add.transpose(inputs[0], axes);
    inputs[0]->fact.shape = ir::Dims(axes.size());
    passes::copy_with(add, node, inputs);
  }
  const ConvShape conv = ConvShape::of(node);
  const size_t rank = conv.window.kernel_shape.size();
  if (conv.window.ceil_mode || rank == 0 || rank >= RowLayout::kLevels) {
    const std::unique_ptr<ops::Operator> op = ops::make_operator(node);
    return dynamic_cast<const ops::Composite&>(*op).expand(node, add, inputs);
  }
  ir::Attributes changes{{ir::kChannelsLastMark, 1}};
  inputs[0] = to_channels_last(add, inputs[0]);
  if (Variable*& residual = inputs[ops::kResidualInput]) residual = to_channels_last(add, residual);
  // A small channel multiplier becomes a depthwise convolution of repeated channels.
  const int64_t filters = conv.output_channels / conv.groups;
  if (conv.groups > 1 && conv.groups == conv.input_channels && filters > 1 && filters < 8 &&
      shape_of(inputs[0]).back().is(conv.groups)) {
    inputs[0] = repeat_channels(add, inputs[0], conv.groups, filters);
    changes.set("group", conv.output_channels);
  }
  return {to_channels_first(add, passes::copy_with(add, node, inputs, changes)[0])};
}

bool is_float_image(const Node& node) {
  return node.domain.empty() && rank_of(node.input(0)) >= 3 &&
         node.input(0)->fact.type == DataType::Float32;
}

Variables pool_channels_last(Node& node, Builder& add) {
  const bool is_uint8 = node.is("MaxPool") && rank_of(node.input(0)) >= 3 &&
                        node.input(0)->fact.type == DataType::UInt8;
  if (!(is_float_image(node) || is_uint8) || node.output(1) != nullptr ||
      rank_of(node.input(0)) > (is_uint8 ? 4 : 5))
    return {};
  return {to_channels_first(add, add("ferrule.cpu::" + node.op_type,
                                     {to_channels_last(add, node.input(0))}, node.attributes))};
}

/// Decomposes a normalization into its mean and variance and elementwise operators, which can fuse
/// with the operators that follow.
Variables norm_channels_last(Node& node, Builder& add) {
  if (!is_float_image(node) || !shape_of(node.input(0))[1].is_constant()) return {};
  const int64_t channels = shape_of(node.input(0))[1].value();
  const int64_t groups = node.attributes.integer("num_groups", channels);
  if (channels == 0) return {};
  Variables parameters{node.input(1), node.input(2)};
  for (Variable*& parameter : parameters) {
    const bool is_by_group = node.is("GroupNormalization") && node.opset < 21;
    if (rank_of(parameter) != 1 || !shape_of(parameter)[0].is(is_by_group ? groups : channels)) {
      return {};
    }
    if (is_by_group) parameter = repeat_channels(add, parameter, groups, channels / groups);
  }
  Variable* x = to_channels_last(add, node.input(0));
  const Variables moments =
      add.multi("ferrule.cpu::Moments", {x}, 2,
                {{"groups", groups}, {"epsilon", node.attributes.real("epsilon", 1e-5F)}});
  Variable* factor = add("Mul", {moments[1], parameters[0]});
  Variable* scaled = add("Mul", {add("Sub", {x, moments[0]}), factor});
  return {to_channels_first(add, add("Add", {scaled, parameters[1]}))};
}

}  // namespace

void add_nhwc_operators(Rewriter& rewriter) {
  rewriter.add_for({"Conv"}, conv_channels_last);
  rewriter.add_for({"MaxPool", "AveragePool"}, pool_channels_last);
  rewriter.add_for({"InstanceNormalization", "GroupNormalization"}, norm_channels_last);
}

}  // namespace ferrule::cpu
