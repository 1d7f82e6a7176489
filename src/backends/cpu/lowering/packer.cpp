#include "backends/cpu/lowering/packer.h"

#include <algorithm>

#include "backends/cpu/gemm.h"
#include "ops/fused/fused.h"
#include "passes/quantized_weights.h"

namespace ferrule::cpu {
namespace {

bool is_packable_conv(const Node& node) {
  return node.is("Conv", ops::kFusedDomain) && node.attributes.flag(ir::kChannelsLastMark);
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
  packing.add_for({"Linear"}, [&](Node& node, Builder& add) { return pack_linear(node, add); });
  packing.add_for({"LSTM", "GRU"}, [&](Node& node, Builder& add) {
    return lower_recurrent(node, add, kernels_, team_);
  });
  packing.sweep(graph);
}

/// Packs weights, once for all the nodes that use them in one way.
Variable* Packer::packed(Builder& add, const Variable* weights, int64_t way, int64_t floats,
                         FunctionRef<void(float*)> pack) {
  Packed& entry = packed_[{weights->fact.constant.get(), way}];
  if (entry.source.lock() != weights->fact.constant) {
    const std::shared_ptr<void> memory = slabs_.take(floats * sizeof(float), weight_bytes_);
    pack(static_cast<float*>(memory.get()));
    entry = {weights->fact.constant,
             ir::make_constant(Tensor::view(DataType::Float32, {floats}, memory.get(), memory))};
  }
  count_layer();
  return add.graph().add_constant(weights->name(), entry.result);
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

  const std::vector<ConvAlgorithm> ranked =
      rank_algorithms(conv, weights, shape_of(usual_output), kernels_);
  ConvAlgorithm algorithm = ranked[0];
  if (tuner_ && is_sized && ranked.size() > 1) {
    algorithm = tuner_->fastest(ranked, conv, weights, input.sizes(), tunable_layers_--);
  }
  ir::Attributes attributes = packed_conv_attributes(node, algorithm);
  if (is_sized) {
    std::vector<int64_t> sizes;
    for (const Shape& shape : {input.sizes(), output.sizes()}) {
      sizes.insert(sizes.end(), shape.begin(), shape.end());
    }
    attributes.set(std::string(kUsualShapes), sizes);
  }
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs[1] = packed(add, inputs[1], conv.groups * 4 + static_cast<int64_t>(algorithm),
                     conv.packed_size(algorithm, kernels_), [&](float* to) {
                       pack_conv_weights(conv, algorithm, weights, kernels_, to, team_);
                     });
  return {add("ferrule.cpu::Conv", inputs, attributes)};
}

Variables Packer::pack_linear(Node& node, Builder& add) {
  if (node.domain != ops::kFusedDomain) return {};
  const ir::ConstantPtr floats = passes::dequantized_copy(node.input(1)->fact.constant);
  const ir::Constant& weights = *floats;
  const bool transposed = node.attributes.is_nonzero("transB");
  const int64_t depth = weights.shape()[transposed ? 1 : 0];
  const int64_t columns = weights.shape()[transposed ? 0 : 1];
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs[1] = packed(add, inputs[1], transposed ? 1 : 0,
                     packed_size(*kernels_.gemm, depth, columns), [&](float* to) {
                       const MatrixView view{weights.bytes().data(), depth, columns,
                                             transposed ? 1 : columns, transposed ? depth : 1};
                       pack_matrix(*kernels_.gemm, view, to, team_);
                     });
  ir::Attributes attributes = node.attributes;
  attributes.set("depth", depth);
  attributes.set("columns", columns);
  return {add("ferrule.cpu::Linear", inputs, attributes)};
}

}  // namespace ferrule::cpu
