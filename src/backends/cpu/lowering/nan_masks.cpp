// Gives each uint8 tensor that stems from a quantizer with ops::kKeepsNaN a mask of its NaNs, and
// puts those back wherever the values become float32 again.
#include "backends/cpu/steps/nan_masks.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "backends/cpu/lowering/quantize.h"
#include "backends/cpu/steps/low_precision.h"
#include "ops/fused/fused.h"
#include "ops/fused/rounding.h"

namespace ferrule::cpu {
namespace {

struct Mask {
  Variable* any;
  Variable* cells;
  /// Whether the mask is known to have one channel that stands for all.
  bool is_by_pixel;
};

class MaskPass {
 public:
  explicit MaskPass(ir::Graph& graph) : graph_(graph) {}

  void visit(Node& node) {
    Builder add(graph_, &node);
    if (node.is("Quantize", kCpuDomain) && node.attributes.flag(ops::kKeepsNaN)) {
      const Variables found = add.multi("ferrule.cpu::FindNaN", passes::inputs_of(node), 3);
      graph_.replace(node.output(), found[2]);
      masks_.emplace(found[2], Mask{found[0], found[1], false});
      return;
    }
    const std::optional<Mask> mask = mask_of_output(node, add);
    if (!mask) return;
    if (node.output()->fact.type == DataType::UInt8) {
      masks_.emplace(node.output(), *mask);
      return;
    }
    Variable* y = passes::copy_with(add, node, passes::inputs_of(node))[0];
    graph_.replace(node.output(), add("ferrule.cpu::RestoreNaN", {y, mask->any, mask->cells}));
  }

 private:
  static Mask add_mask(Builder& add, std::string_view op_type, const Variables& inputs,
                       bool is_by_pixel, const ir::Attributes& attributes = {}) {
    const Variables mask = add.multi(op_type, inputs, 2, attributes);
    return {mask[0], mask[1], is_by_pixel};
  }

  std::optional<Mask> mask_of(const Variable* x) const {
    const auto found = masks_.find(x);
    return found == masks_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Mask> mask_of_output(const Node& node, Builder& add) const {
    if (node.is("LowPrecisionGemm", kCpuDomain)) return mask_of_layer(node, add);
    const std::optional<Mask> mask = mask_of(node.input(0));
    if (!mask || node.is("Dequantize", kCpuDomain)) return mask;
    if (node.is("MaxPool", kCpuDomain)) {
      ir::Attributes attributes = node.attributes;
      attributes.set("group", kGroupOfEachChannel);
      return add_mask(add, "ferrule.cpu::SpreadNaN", {mask->any, mask->cells}, mask->is_by_pixel,
                      attributes);
    }
    if (!only_moves(&node)) return std::nullopt;
    // This case is rare, so the mask is expanded to the full shape and then rearranged as the
    // values are.
    Variables inputs = passes::inputs_of(node);
    Variable* cells = add("Where", {mask->any, mask->cells, add.scalar(0, DataType::UInt8)});
    inputs[0] = add("Expand", {cells, add("Shape", {inputs[0]})});
    return Mask{mask->any, passes::copy_with(add, node, inputs)[0], false};
  }

  std::optional<Mask> mask_of_layer(const Node& node, Builder& add) const {
    const bool gives_bytes = node.output()->fact.type == DataType::UInt8;
    // A QuantizeLinear from the model itself treats NaN as ONNX specifies.
    if (gives_bytes && !node.attributes.flag(ops::kKeepsNaN)) return std::nullopt;
    std::optional<Mask> mask = mask_of(node.input(0));
    if (mask) mask = spread(node, *mask, add);

    Variable* residual = node.input(ops::kResidualInput);
    std::optional<Mask> other = mask_of(residual);
    if (gives_bytes && residual != nullptr && residual->fact.type == DataType::Float32) {
      other = add_mask(add, "ferrule.cpu::FindNaN", {residual}, false);
    }
    if (!mask || !other) return mask ? mask : other;
    return add_mask(add, "ferrule.cpu::MergeNaN",
                    {mask->any, mask->cells, other->any, other->cells},
                    mask->is_by_pixel && other->is_by_pixel);
  }

  static Mask spread(const Node& layer, const Mask& mask, Builder& add) {
    const ConvShape conv = ConvShape::of_packed(layer.attributes);
    if (mask.is_by_pixel && conv.is_pointwise()) return mask;
    const int64_t groups = mask.is_by_pixel ? 1 : conv.groups;
    ir::Attributes attributes = layer.attributes;
    attributes.set("group", groups);
    if (attributes.flag("linear")) attributes.erase("kernel_shape");
    return add_mask(add, "ferrule.cpu::SpreadNaN", {mask.any, mask.cells}, groups == 1, attributes);
  }

  ir::Graph& graph_;
  std::unordered_map<const Variable*, Mask> masks_;
};

}  // namespace

void add_nan_masks(ir::Graph& graph) {
  const auto keeps_nan = [](const Node& node) {
    return node.domain == kCpuDomain && node.attributes.flag(ops::kKeepsNaN);
  };
  if (std::ranges::none_of(graph.nodes(), keeps_nan)) return;
  MaskPass pass(graph);
  for (Node* node : graph.snapshot()) pass.visit(*node);
  graph.prune();
}

}  // namespace ferrule::cpu
