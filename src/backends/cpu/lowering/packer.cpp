#include "backends/cpu/lowering/packer.h"

#include <algorithm>

#include "ops/fused/fused.h"
#include "passes/quantized_weights.h"

namespace ferrule::cpu {
namespace {

bool is_packable_conv(const Node& node) {
  return node.is("Conv", ops::kFusedDomain) && node.attributes.flag(ir::kChannelsLastMark);
}

/// The rows of a layer's GEMM, from its output. Unknown sizes count as many.
int64_t usual_rows(const Variable* output) {
  constexpr int64_t kMany = 1024;
  if (output == nullptr || rank_of(output) < 0) return kMany;
  const ir::Dims& shape = shape_of(output);
  int64_t rows = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    rows = std::min(
        rows * (shape[axis].is_constant() ? std::min(shape[axis].value(), kMany) : kMany), kMany);
  }
  return rows;
}

}  // namespace

Packer::Packer(const Kernels& kernels, DataType half_type, Team& team,
               const runtime::LowerOptions& options)
    : kernels_(kernels), team_(team), low_precision_(kernels, team, half_type), options_(options) {}

void Packer::survey(const ir::Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (!is_packable_conv(node) && !node.is("Linear", ops::kFusedDomain)) continue;
    ++layers_;
    weight_bytes_ += element_count(node.input(1)->fact.sizes()) * sizeof(float);
    if (is_packable_conv(node) && ConvShape::of(node).allows(ConvAlgorithm::Winograd4, kernels_)) {
      ++tunable_layers_;
    }
  }
}

void Packer::pack(ir::Graph& graph, const ir::Graph& usual) {
  if (!tuner_ && options_.tuning_seconds > 0 && tunable_layers_ > 0) {
    tuner_.emplace(kernels_, team_, options_.tuning_seconds, weight_bytes_);
  }
  Rewriter packing;
  packing.add_for({"Conv", "Linear"},
                  [&](Node& node, Builder& add) { return pack_low_precision(node, add, usual); });
  packing.add_for({"Gather"},
                  [&](Node& node, Builder& add) { return low_precision_.pack_table(node, add); });
  packing.add_for({"Conv"}, [&](Node& node, Builder& add) { return pack_conv(node, add, usual); });
  packing.add_for({"Linear"},
                  [&](Node& node, Builder& add) { return pack_linear(node, add, usual); });
  packing.add_for({"LSTM", "GRU"}, [&](Node& node, Builder& add) {
    return lower_recurrent(node, add, kernels_, team_);
  });
  packing.sweep(graph);
}

/// Packs weights, once for all the nodes that use them in one way. If `pack` finds them unsafe to
/// pair, they are packed again for the plain kernel.
Packer::PackedWeights Packer::packed(Builder& add, const Variable* weights, int64_t way,
                                     bool tries_pairing, FunctionRef<int64_t(bool)> floats,
                                     FunctionRef<bool(bool, float*)> pack) {
  Packed& entry = packed_[{weights->fact.constant.get(), way}];
  if (entry.source.lock() != weights->fact.constant) {
    const int64_t room = std::max(floats(tries_pairing), floats(false));
    const std::shared_ptr<void> memory = slabs_.take(room * sizeof(float), weight_bytes_);
    auto* to = static_cast<float*>(memory.get());
    const bool is_paired = tries_pairing && pack(true, to);
    if (!is_paired) pack(false, to);
    entry = {weights->fact.constant,
             ir::make_constant(Tensor::view(DataType::Float32, {floats(is_paired)}, to, memory)),
             is_paired};
  }
  count_layer();
  return {add.graph().add_constant(weights->name(), entry.result), entry.is_paired};
}

void Packer::count_layer() {
  done_ = std::min(done_ + 1, layers_);
  if (options_.progress) options_.progress(tuner_ ? "tuning" : "packing weights", done_, layers_);
}

Variables Packer::pack_low_precision(Node& node, Builder& add, const ir::Graph& usual) {
  if (!is_packable_conv(node) && !node.is("Linear", ops::kFusedDomain)) return {};
  Variables result = low_precision_.pack_layer(
      node, add, shape_of(usual.find(node.output()->name())), weight_bytes_);
  if (!result.empty()) count_layer();
  return result;
}

Variables Packer::pack_conv(Node& node, Builder& add, const ir::Graph& usual) {
  if (!is_packable_conv(node)) return {};
  const ConvShape conv = ConvShape::of(node);
  const ir::ConstantPtr floats = passes::dequantized_copy(node.input(1)->fact.constant);
  const ir::Constant& weights = *floats;
  // The input is found through the node, because a rewrite may have replaced it since the copy was
  // made.
  const Variable* usual_output = usual.find(node.output()->name());
  const ir::Fact& output = usual_output->fact;
  const ir::Fact& input = usual_output->producer()->input(0)->fact;
  const bool is_sized = input.is_concrete() && output.is_concrete();

  const UsualShapes shapes{input.shape.value_or(ir::Dims()), shape_of(usual_output)};
  const std::vector<ConvAlgorithm> ranked = rank_algorithms(conv, weights, shapes, kernels_);
  ConvAlgorithm algorithm = ranked[0];
  if (low_precision_.suits_bfloat16_winograd(node, shapes.output)) {
    algorithm = ConvAlgorithm::Winograd2BFloat16;
  } else if (tuner_ && is_sized && ranked.size() > 1) {
    algorithm = tuner_->fastest(ranked, conv, weights, shapes, tunable_layers_--);
  }
  const auto with = [&](bool is_paired) {
    ConvShape shape = conv;
    shape.is_paired = is_paired;
    return shape;
  };
  const auto [variable, is_paired] = packed(
      add, node.input(1),
      conv.groups * std::ssize(kConvAlgorithmNames) + static_cast<int64_t>(algorithm),
      gains_by_pairing(conv, algorithm, shapes, kernels_),
      [&](bool pairs) { return with(pairs).packed_size(algorithm, kernels_); },
      [&](bool pairs, float* to) {
        return pack_conv_weights(with(pairs), algorithm, weights, kernels_, to, team_);
      });
  ir::Attributes attributes = packed_conv_attributes(node, algorithm, is_paired);
  if (is_sized) {
    std::vector<int64_t> sizes;
    for (const Shape& shape : {input.sizes(), output.sizes()}) {
      sizes.insert(sizes.end(), shape.begin(), shape.end());
    }
    attributes.set(std::string(kUsualShapes), sizes);
  }
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs[1] = variable;
  return {add("ferrule.cpu::Conv", inputs, attributes)};
}

Variables Packer::pack_linear(Node& node, Builder& add, const ir::Graph& usual) {
  if (node.domain != ops::kFusedDomain) return {};
  const ir::ConstantPtr floats = passes::dequantized_copy(node.input(1)->fact.constant);
  const ir::Constant& weights = *floats;
  const bool transposed = node.attributes.is_nonzero("transB");
  const int64_t depth = weights.shape()[transposed ? 1 : 0];
  const int64_t columns = weights.shape()[transposed ? 0 : 1];
  const MatrixView view{weights.bytes().data(), depth, columns, transposed ? 1 : columns,
                        transposed ? depth : 1};
  const auto pack = [&](bool is_paired, float* to) {
    if (is_paired) return PairedWeights(depth, columns).pack(kernels_, view, to, team_);
    pack_matrix(*kernels_.gemm, view, to, team_);
    return true;
  };
  const int64_t rows = usual_rows(usual.find(node.output()->name()));
  const auto [variable, is_paired] = packed(
      add, node.input(1), transposed ? 1 : 0, gains_by_pairing(kernels_, rows, depth, columns),
      [&](bool pairs) { return packed_size(kernels_, pairs, depth, columns); }, pack);
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs[1] = variable;
  ir::Attributes attributes = node.attributes;
  attributes.set("depth", depth);
  attributes.set("columns", columns);
  if (is_paired) attributes.set(kPaired, 1);
  return {add("ferrule.cpu::Linear", inputs, attributes)};
}

}  // namespace ferrule::cpu
