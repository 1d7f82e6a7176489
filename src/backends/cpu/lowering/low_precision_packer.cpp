#include "backends/cpu/lowering/low_precision_packer.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/lowering/algorithms.h"
#include "backends/cpu/lowering/low_precision_weights.h"
#include "backends/cpu/lowering/quantize.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "ops/fused/fused.h"
#include "passes/fuse/fuse.h"
#include "passes/quantized_weights.h"

namespace ferrule::cpu {
namespace {

/// The Dequantize from which `x` comes, perhaps through nodes that only move elements.
const Node* dequantize_behind(const Variable* x) {
  while (only_moves(x->producer())) x = x->producer()->input(0);
  return made_by(x, "Dequantize");
}

/// The uint8 tensor that such an `x` is dequantized from, rearranged as `x` is.
Variable* quantized_source(Builder& add, const Variable* x) {
  const Node& node = *x->producer();
  if (!only_moves(&node)) return node.input(0);
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs[0] = quantized_source(add, inputs[0]);
  // Transposing floats is faster than transposing bytes.
  const Node* source = made_by(inputs[0], "Quantize");
  if (source == nullptr || !node.is("Transpose")) return passes::copy_with(add, node, inputs)[0];
  Variable* moved = passes::copy_with(add, node, {source->input(0)})[0];
  return passes::copy_with(add, *source, {moved, source->input(1), source->input(2)})[0];
}

/// The uint8 rows, scales and zero points behind a RoundRows. Its readers share one QuantizeRows
/// node. Nodes are rewritten in order, so an existing one comes before this reader.
Variables quantized_rows(Builder& add, const Node& rounding) {
  for (const ir::Use& use : rounding.input(0)->uses()) {
    if (use.node->is("QuantizeRows", kCpuDomain)) {
      return {use.node->outputs().begin(), use.node->outputs().end()};
    }
  }
  return add.multi("ferrule.cpu::QuantizeRows", {rounding.input(0)}, 3);
}

bool is_transposed(const Node& node) {
  return node.op_type == "Conv" || node.attributes.is_nonzero("transB");
}

ConvShape shape_of_layer(const Node& node) {
  if (node.op_type == "Conv") return ConvShape::of(node);
  const Shape& weights = node.input(1)->fact.constant->shape();
  const size_t columns = is_transposed(node) ? 0 : 1;
  return LowPrecisionLayout::linear(weights[1 - columns], weights[columns]);
}

/// Whether Winograd's algorithm in fp32 beats bf16 and fp16. It does where its larger weights are
/// reused often enough.
bool suits_winograd(const Node& node, const ConvShape& conv, const ir::Dims& output,
                    const Kernels& kernels) {
  constexpr int64_t kLeastPixels = 400;
  if (!conv.allows(ConvAlgorithm::Winograd4, kernels)) return false;
  const ir::ConstantPtr weights = passes::dequantized_copy(node.input(1)->fact.constant);
  const ConvAlgorithm best = rank_algorithms(conv, *weights, {{}, output}, kernels)[0];
  if (best != ConvAlgorithm::Winograd4 && best != ConvAlgorithm::Winograd4Compact) return false;
  const ir::Dim pixels = ir::product(output);
  return output.empty() || !pixels.is_constant()
             ? conv.output_channels <= 128
             : pixels.value() / conv.output_channels >= kLeastPixels;
}

/// Whether integer Winograd, which multiplies int16, beats direct convolution even with VNNI. The
/// size must be known, because the weights are then packed for int16 whatever the size.
bool winograd_beats_bytes(const ConvShape& conv, const ir::Dims& output, const Kernels& kernels) {
  const std::optional<Shape> sizes = ir::to_shape(output);
  return kernels.lanes == 16 && allows_integer_winograd(conv, kernels) && sizes &&
         sizes->size() == 4 && conv.input_channels >= 64 && conv.output_channels >= 48 &&
         std::min((*sizes)[1], (*sizes)[2]) >= 12 && product(*sizes, 0, 3) >= 400;
}

/// Depthwise layers have so few weights that storing them as int16 costs nothing.
Operands integer_operands(const LowPrecisionWeights& weights, bool is_depthwise,
                          bool is_for_winograd, const Kernels& kernels) {
  if (weights.fit_bytes() && !is_for_winograd && kernels.low_precision.has(Operands::U8S8))
    return Operands::U8S8;
  return is_depthwise ? Operands::S16S16 : Operands::S16S8;
}

}  // namespace

bool LowPrecisionPacker::suits_bfloat16_winograd(const Node& node, const ir::Dims& output) const {
  // Smaller layers spend what they save on the transforms, or on fetching the larger weights.
  constexpr int64_t kLeastChannels = 96;
  constexpr int64_t kLeastPixels = 49;
  if (type_ != DataType::BFloat16 || node.op_type != "Conv" || passes::is_marked_fp32(node)) {
    return false;
  }
  const ConvShape conv = ConvShape::of(node);
  const ir::Dim elements = ir::product(output);
  if (!conv.allows(ConvAlgorithm::Winograd2BFloat16, kernels_) || conv.taps() != 9 ||
      conv.groups != 1 || std::min(conv.input_channels, conv.output_channels) < kLeastChannels ||
      (elements.is_constant() && elements.value() < kLeastPixels * conv.output_channels) ||
      suits_winograd(node, conv, output, kernels_)) {
    return false;
  }
  // Only direct convolution is left if the weights are not safe, or most taps lie in the padding.
  const ir::ConstantPtr weights = passes::dequantized_copy(node.input(1)->fact.constant);
  return rank_algorithms(conv, *weights, {{}, output}, kernels_)[0] != ConvAlgorithm::Direct;
}

bool LowPrecisionPacker::gains_by_halves(const Node& node, const ConvShape& conv,
                                         const ir::Dims& output) const {
  if (type_ == DataType::Float32 || passes::is_marked_fp32(node)) return false;
  const bool is_conv = node.op_type == "Conv";
  const LowPrecisionLayout layout(conv, Operands::BFloat16, kernels_);
  // Pointwise layers with few channels are memory-bound, and do better fused into blocks with their
  // neighbours.
  const bool is_thin =
      is_conv && conv.is_pointwise() && std::min(conv.input_channels, conv.output_channels) < 48;
  if (layout.is_depthwise || is_thin || suits_winograd(node, conv, output, kernels_) ||
      suits_bfloat16_winograd(node, output)) {
    return false;
  }
  // A segment of odd length wastes half a word. Only a network's first, padded convolution is known
  // to gain even so.
  const size_t last_axis = conv.window.kernel_shape.size() - 1;
  return type_ == DataType::Float16 || layout.segment_length % 2 == 0 ||
         (layout.merges_taps && conv.window.pad_begin(last_axis) > 0);
}

const LowPrecisionPacker::Packed& LowPrecisionPacker::pack(const Node& node, const ConvShape& conv,
                                                           bool as_integers, bool is_for_winograd,
                                                           size_t expected_bytes) {
  const ir::ConstantPtr& source = node.input(1)->fact.constant;
  const LowPrecisionLayout geometry(conv, Operands::S16S16, kernels_);
  const int64_t variant =
      (as_integers ? 1 : 0) + (geometry.merges_taps ? 2 : 0) + (is_for_winograd ? 4 : 0);
  Packed& entry = packed_[{source.get(), {variant, conv.groups, is_transposed(node) ? 1 : 0}}];
  if (entry.source.lock() == source) return entry;
  entry = {source};

  const int64_t columns = conv.output_channels;
  std::optional<LowPrecisionWeights> weights;
  if (as_integers) {
    weights = as_integer_filters(*source->quantized(), is_transposed(node) ? 0 : 1, team_);
  } else {
    const int64_t depth = source->size() / columns;
    const ir::ConstantPtr floats = passes::dequantized_copy(source);
    const MatrixView view{floats->bytes().data(), depth, columns, is_transposed(node) ? 1 : columns,
                          is_transposed(node) ? depth : 1};
    weights = as_halves(view, type_, kernels_, team_);
  }
  if (!weights) return entry;
  if (!weights->scales.empty()) {
    entry.scales = ir::make_constant(Tensor::from({columns}, weights->scales));
  }
  if (as_integers) {
    entry.operands = integer_operands(*weights, geometry.is_depthwise, is_for_winograd, kernels_);
    entry.sums = ir::make_constant(Tensor::from({columns}, weights->sums));
  } else if (type_ == DataType::BFloat16) {
    entry.operands = Operands::BFloat16;
  }
  const LowPrecisionLayout layout(conv, entry.operands, kernels_);
  const int64_t bytes = layout.matrices * layout.matrix_bytes();
  const std::shared_ptr<void> memory = slabs_.take(bytes, expected_bytes);
  pack_low_precision(*weights, layout, static_cast<std::byte*>(memory.get()), team_);
  entry.weights = ir::make_constant(Tensor::view(DataType::UInt8, {bytes}, memory.get(), memory));
  if (entry.operands == Operands::S16S8 && !weights->fit_bytes()) {
    entry.offsets = ir::make_constant(packed_offsets(*weights, layout));
  }
  return entry;
}

Variables LowPrecisionPacker::pack_layer(const Node& node, Builder& add, const ir::Dims& output,
                                         size_t expected_bytes) {
  const Node* source = node.input(0)->producer();
  const bool is_by_row =
      node.op_type != "Conv" && source != nullptr && source->is("RoundRows", ops::kFusedDomain);
  const Node* dequantizer = is_by_row ? source : dequantize_behind(node.input(0));
  if (dequantizer == nullptr && type_ == DataType::Float32) return {};
  const ConvShape conv = shape_of_layer(node);
  const Packed* packed = nullptr;
  if (dequantizer != nullptr && node.input(1)->fact.constant->quantized() != nullptr) {
    packed =
        &pack(node, conv, true, winograd_beats_bytes(conv, output, kernels_), expected_bytes / 4);
  }
  if (packed == nullptr || !packed->weights) {
    if (!gains_by_halves(node, conv, output)) return {};
    packed = &pack(node, conv, false, false, expected_bytes / 2);
  }

  const auto constant = [&](const ir::ConstantPtr& content) {
    return add.graph().add_constant(node.input(1)->name(), content);
  };
  Variables inputs{node.input(0), constant(packed->weights), node.input(ops::kBiasInput),
                   node.input(ops::kResidualInput)};
  ir::Attributes attributes = node.attributes;
  if (dequantizer != nullptr && packed->sums) {
    const Variables x = is_by_row ? quantized_rows(add, *dequantizer)
                                  : Variables{quantized_source(add, inputs[0]),
                                              dequantizer->input(1), dequantizer->input(2)};
    inputs[0] = x[0];
    inputs.insert(inputs.end(), {x[1], x[2], constant(packed->scales), constant(packed->sums)});
    if (packed->offsets) inputs.push_back(constant(packed->offsets));
    if (is_by_row) attributes.set(kByRow, int64_t{1});
  } else if (packed->scales) {
    inputs.insert(inputs.end(), {nullptr, nullptr, constant(packed->scales)});
  }
  if (node.op_type != "Conv") attributes.set("linear", int64_t{1});
  attributes.set("operands", std::string(kOperandNames.at(static_cast<size_t>(packed->operands))));
  conv.add_sizes_to(attributes);
  return {add("ferrule.cpu::LowPrecisionGemm", inputs, attributes)};
}

Variables LowPrecisionPacker::pack_table(const Node& node, Builder& add) {
  constexpr int64_t kLeastElements = 1 << 16;
  const ir::ConstantPtr& table = node.input(0)->fact.constant;
  if (type_ != DataType::Float16 || !node.domain.empty() || passes::is_marked_fp32(node) ||
      !table || table->type() != DataType::Float32 || table->size() < kLeastElements) {
    return {};
  }
  Packed& entry = packed_[{table.get(), {-1}}];
  if (entry.source.lock() != table) {
    entry = {table};
    float low = 0;
    float high = 0;
    kernels_.low_precision.extend_range(table->tensor().data<float>(), table->size(), low, high);
    if (std::max(-low, high) <= kLargestHalf) {
      entry.weights = ir::make_constant(converted(table->tensor(), DataType::Float16));
    }
  }
  if (!entry.weights) return {};
  Variable* halves = add.graph().add_constant(node.input(0)->name(), entry.weights);
  return {add.cast(passes::copy_with(add, node, {halves, node.input(1)})[0], DataType::Float32)};
}

}  // namespace ferrule::cpu
