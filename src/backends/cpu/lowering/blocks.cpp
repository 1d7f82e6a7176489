#include <algorithm>

#include "backends/cpu/lowering/rewrites.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/block.h"
#include "backends/cpu/steps/conv.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

/// Marks a block that was formed only to run in slices of channels. Adding a projection would
/// prevent that.
constexpr const char* kForSlices = "for_slices";

/// A packed convolution or a block, on a two-dimensional image.
struct ImageLayer {
  static std::optional<ImageLayer> of(const Node* node) {
    if (node == nullptr || node->domain != kCpuDomain || rank_of(node->output()) != 4 ||
        (node->op_type != "Conv" && node->op_type != "Block" && node->op_type != "Stem")) {
      return std::nullopt;
    }
    ImageLayer layer{*node, ConvShape::of_packed(node->attributes)};
    const std::vector<int64_t>& usual = node->attributes.integers(kUsualShapes);
    if (usual.size() == 8) {
      layer.input = Shape(std::span(usual).first(4));
      layer.output = Shape(std::span(usual).last(4));
    }
    return layer;
  }

  bool is_ungated_pointwise() const {
    return node.op_type == "Conv" && conv.is_pointwise() && node.input(kGateInput) == nullptr;
  }
  bool is_stem() const { return node.op_type == "Stem"; }
  bool is_open_depthwise() const {
    return algorithm_of(node.attributes) == ConvAlgorithm::Depthwise &&
           node.input(ops::kResidualInput) == nullptr && node.input(kProjection.weights) == nullptr;
  }

  /// Whether a pointwise layer gains by running a row at a time. Its weights must stay in the
  /// cache, its rows must be long and many, and `expanded`, the tensor inside the block, must
  /// overflow the cache.
  bool gains_by_rows(const std::optional<Shape>& expanded) const {
    const int64_t cache = level2_cache_bytes() / int64_t{sizeof(float)};
    if (conv.input_channels * conv.output_channels > cache / 8) return false;
    return !expanded ||
           ((*expanded)[1] >= 12 && (*expanded)[2] >= 12 && element_count(*expanded) > cache);
  }

  /// For a block that start_block() has just made.
  bool goes_by_rows() const { return node.op_type == "Block" && !node.attributes.has(kForSlices); }

  bool gains_by_slices() const { return input && suits_slices(*input, conv.output_channels); }

  const Node& node;
  ConvShape conv;
  // The usual shapes, if they are known.
  std::optional<Shape> input;
  std::optional<Shape> output;
};

/// A block under construction, from a depthwise convolution or a smaller block.
struct BlockParts {
  explicit BlockParts(const Node& node)
      : inputs(node.inputs().begin(), node.inputs().end()), attributes(node.attributes) {
    inputs.resize(kProjection.bias + 1);
  }

  void take(const PointwiseSlots& slots, const Node& pointwise, int64_t channels) {
    inputs[slots.weights] = pointwise.input(1);
    inputs[slots.bias] = pointwise.input(ops::kBiasInput);
    attributes.set(slots.prefix + std::string("channels"), channels);
    attributes.set(slots.prefix + std::string(kPaired), pointwise.attributes.integer(kPaired, 0));
    const ir::Attributes activation =
        ops::activation_attributes(ops::read_activation(pointwise.attributes), slots.prefix);
    for (const ir::Attribute& each : activation.all()) attributes.set(each.name, each.content);
  }

  Variables inputs;
  ir::Attributes attributes;
};

Node* mean_of_pixels(const Variable* image) {
  for (const ir::Use& use : image->uses()) {
    if (use.node->is("ReduceMean") && use.node->attributes.flag("keepdims", true) &&
        passes::reduced_axes(*use.node) == std::vector<int64_t>{1, 2}) {
      return use.node;
    }
  }
  return nullptr;
}

/// Joins a depthwise convolution with the expansion before it, and the mean after it.
Variables start_block(Node& node, Builder& add) {
  const auto depthwise = ImageLayer::of(&node);
  if (!depthwise || !depthwise->is_open_depthwise()) return {};
  const auto expansion = ImageLayer::of(node.input(0)->producer());
  const bool expands = expansion && (expansion->is_ungated_pointwise() || expansion->is_stem()) &&
                       expansion->node.input(ops::kResidualInput) == nullptr &&
                       passes::sole_reader(node.input(0)) != nullptr &&
                       (expansion->gains_by_rows(expansion->output) ||
                        (expansion->gains_by_slices() && !expansion->is_stem()));
  const Node* mean = mean_of_pixels(node.output());
  // A block divides its work among threads by rows only.
  if (depthwise->output && (*depthwise->output)[1] * 16 < (*depthwise->output)[2]) mean = nullptr;
  if (!expands && mean == nullptr) return {};

  BlockParts block(node);
  if (expands) {
    block.inputs[0] = expansion->node.input(0);
    block.take(kExpansion, expansion->node, expansion->conv.input_channels);
    if (expansion->is_stem()) {
      for (const ir::Attribute& each : expansion->node.attributes.all()) {
        block.attributes.set(std::string(kStemPrefix) + each.name, each.content);
      }
    }
    if (!expansion->gains_by_rows(expansion->output)) block.attributes.set(kForSlices, 1);
  }
  const Variables outputs =
      add.multi("ferrule.cpu::Block", block.inputs, mean == nullptr ? 1 : 2, block.attributes);
  if (mean != nullptr) add.graph().replace(mean->output(), outputs[1]);
  return {outputs[0]};
}

Variables finish_block(Node& node, Builder& add) {
  const auto projection = ImageLayer::of(&node);
  if (!projection || !projection->is_ungated_pointwise()) return {};
  const auto start = ImageLayer::of(node.input(0)->producer());
  if (!start || !start->is_open_depthwise() || start->node.output(1) != nullptr ||
      passes::sole_reader(node.input(0)) == nullptr ||
      !projection->gains_by_rows(start->goes_by_rows() ? std::nullopt : projection->input)) {
    return {};
  }
  BlockParts block(start->node);
  block.inputs[ops::kResidualInput] = node.input(ops::kResidualInput);
  block.take(kProjection, node, projection->conv.output_channels);
  return {add("ferrule.cpu::Block", block.inputs, block.attributes)};
}

Variables absorb_gate(Node& node, Builder& add) {
  const auto layer = ImageLayer::of(&node);
  const Node* mul = layer ? node.input(0)->producer() : nullptr;
  if (mul == nullptr || !mul->is("Mul") || mul->opset < 7 || !layer->is_ungated_pointwise() ||
      passes::sole_reader(node.input(0)) == nullptr ||
      (!layer->conv.is_paired && layer->input &&
       (*layer->input)[1] * (*layer->input)[2] < 4 * layer->conv.output_channels)) {
    return {};
  }
  const ir::Dims& image = shape_of(node.input(0));
  for (size_t side = 0; side < 2; ++side) {
    Variable* gate = mul->input(side);
    if (!passes::same_shape(mul->input(1 - side), node.input(0)) ||
        !same(shape_of(gate), ir::Dims{image[0], 1, 1, image[3]})) {
      continue;
    }
    return passes::copy_with(add, node,
                             {mul->input(1 - side), node.input(1), node.input(ops::kBiasInput),
                              node.input(ops::kResidualInput), gate});
  }
  return {};
}

}  // namespace

void add_block_fusion(Rewriter& rewriter) {
  rewriter.add_for({"Conv"}, start_block);
  rewriter.add_for({"Conv"}, finish_block);
  rewriter.add_for({"Conv"}, absorb_gate);
}

}  // namespace ferrule::cpu
