#include "cpu/lowering.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/tensors.h"
#include "cpu/gemm.h"
#include "cpu/machine.h"
#include "cpu/steps/conv.h"
#include "ops/composite.h"
#include "ops/fused/fused.h"
#include "passes/fuse.h"
#include "passes/rewrites.h"
#include "passes/widen.h"

namespace ferrule::cpu {
namespace {

using passes::Builder;
using passes::Node;
using passes::rank_of;
using passes::shape_of;
using passes::Variable;
using passes::Variables;

/// The algorithm of least estimated time, in units of one multiply-add.
ConvAlgorithm choose_algorithm(const ConvShape& conv, const ir::Dims& output,
                               const Kernels& kernels) {
  if (conv.allows(ConvAlgorithm::Depthwise, kernels)) return ConvAlgorithm::Depthwise;
  if (!conv.allows(ConvAlgorithm::Winograd4, kernels) || tunable("NOWINO", 0))
    return ConvAlgorithm::Direct;

  // A size that is left free is taken to be what is usual for so many channels.
  const int64_t usual = std::clamp<int64_t>(4096 / conv.output_channels, 7, 64);
  const auto size = [&](size_t axis, int64_t fallback) {
    return axis < output.size() && output[axis].is_constant() ? output[axis].value() : fallback;
  };
  const auto inputs = static_cast<double>(conv.input_channels);
  const auto outputs = static_cast<double>(conv.output_channels);
  // What a weight costs to fetch from memory, and an element to transform.
  const double fetch = 12 + kernels.lanes / 2.0;
  constexpr double kTransform = 24;
  const auto time = [&](int64_t tile, double planes) {
    const double tiles =
        static_cast<double>(size(0, 1)) *
        static_cast<double>(ceil_div(size(2, usual), tile) * ceil_div(size(3, usual), tile));
    const double transforms = tile == 1 ? 0 : kTransform * tiles * (inputs + outputs);
    return planes * (std::max(tiles, fetch) * inputs * outputs + transforms);
  };
  // Winograd costs memory and some accuracy, so it has to win clearly.
  if (std::min(time(4, 36), time(2, 16)) > 0.85 * time(1, 9)) return ConvAlgorithm::Direct;
  return time(4, 36) <= time(2, 16) ? ConvAlgorithm::Winograd4 : ConvAlgorithm::Winograd2;
}

/// Rewrites fused operators and pools into the CPU's own.
class Lowering {
 public:
  Lowering(const Kernels& kernels, Team& team, runtime::Backend::Progress progress)
      : kernels_(kernels), team_(team), progress_(progress) {
    passes::add_folding(to_cpu_);
    passes::add_cleanups(to_cpu_);
    passes::add_layout_propagation(to_cpu_);
    to_cpu_.add_for({"Conv"}, [this](Node& node, Builder& add) { return lower_conv(node, add); });
    to_cpu_.add_for({"Linear"},
                    [this](Node& node, Builder& add) { return lower_linear(node, add); });
    to_cpu_.add_for({"MaxPool", "AveragePool"}, lower_pool);
    passes::add_cleanups(finish_);
    finish_.add_for({"Transpose"}, transpose_as_view);
  }

  void prepare(ir::Graph& graph) {
    passes::widen_halves(graph);
    passes::fuse(graph);
    for (const Node& node : graph.nodes()) {
      if (node.is("Conv", ops::kFusedDomain) || node.is("Linear", ops::kFusedDomain)) ++layers_;
      for (ir::Graph* body : node.subgraphs()) prepare(*body);
    }
  }

  void lower(ir::Graph& graph) {
    to_cpu_.sweep(graph);
    finish_.sweep(graph);
    for (const Node& node : graph.nodes()) {
      for (ir::Graph* body : node.subgraphs()) lower(*body);
    }
  }

 private:
  /// Packs weights, once for all the nodes that use them in one way.
  Variable* packed(Builder& add, const Variable* weights, int64_t way, FunctionRef<Tensor()> pack) {
    Packed& entry = packed_[{weights->fact.constant.get(), way}];
    if (entry.source.lock() != weights->fact.constant) {
      entry = {weights->fact.constant, ir::make_constant(pack())};
    }
    progress_(done_ = std::min(done_ + 1, layers_), layers_);
    return add.graph().add_constant(weights->name(), entry.result);
  }

  Variables lower_conv(Node& node, Builder& add) {
    if (node.domain != ops::kFusedDomain) return {};
    Variables inputs{node.input(0), node.input(1), node.input(ops::kBiasInput),
                     node.input(ops::kResidualInput)};
    if (rank_of(inputs[0]) < 0) {
      // The weights tell the rank, which this transpose checks. With it known, adding the node
      // again checks the rest.
      std::vector<int64_t> axes(rank_of(inputs[1]));
      std::iota(axes.begin(), axes.end(), 0);
      inputs[0] = add.transpose(inputs[0], axes);
      inputs[0]->fact.shape = ir::Dims(axes.size());
      passes::copy_with(add, node, inputs);
    }
    const ConvShape conv = ConvShape::of(node);
    if (!conv.allows(ConvAlgorithm::Direct, kernels_)) {
      const std::unique_ptr<ops::Operator> op = ops::make_operator(node);
      return dynamic_cast<const ops::Composite&>(*op).expand(node, add, inputs);
    }
    const ConvAlgorithm algorithm = choose_algorithm(conv, shape_of(node.output()), kernels_);
    inputs[0] = passes::to_channels_last(add, inputs[0]);
    inputs[1] = packed(add, inputs[1], conv.groups * 4 + static_cast<int64_t>(algorithm), [&] {
      return pack_conv_weights(conv, algorithm, *node.input(1)->fact.constant, kernels_, team_);
    });
    if (Variable*& residual = inputs[ops::kResidualInput])
      residual = passes::to_channels_last(add, residual);
    return {passes::to_channels_first(
        add, add("ferrule.cpu::Conv", inputs, packed_conv_attributes(node, algorithm)))};
  }

  Variables lower_linear(Node& node, Builder& add) {
    if (node.domain != ops::kFusedDomain) return {};
    const ir::Constant& weights = *node.input(1)->fact.constant;
    const bool transposed = node.attributes.flag("transB");
    const int64_t depth = weights.shape()[transposed ? 1 : 0];
    const int64_t columns = weights.shape()[transposed ? 0 : 1];
    Variables inputs(node.inputs().begin(), node.inputs().end());
    inputs[1] = packed(add, inputs[1], transposed ? 1 : 0, [&] {
      Tensor result = uninitialized(DataType::Float32, {packed_size(kernels_, depth, columns)});
      const MatrixView view{weights.bytes().data(), depth, columns, transposed ? 1 : columns,
                            transposed ? depth : 1};
      pack_matrix(kernels_, view, result.data<float>(), team_);
      return result;
    });
    ir::Attributes attributes = node.attributes;
    attributes.set("depth", depth);
    attributes.set("columns", columns);
    return {add("ferrule.cpu::Linear", inputs, attributes)};
  }

  static Variables lower_pool(Node& node, Builder& add) {
    const int64_t rank = rank_of(node.input(0));
    if (!node.domain.empty() || node.output(1) != nullptr || rank < 3 || rank > 4 ||
        node.input(0)->fact.type != DataType::Float32) {
      return {};
    }
    Variable* pooled = add("ferrule.cpu::" + node.op_type,
                           {passes::to_channels_last(add, node.input(0))}, node.attributes);
    return {passes::to_channels_first(add, pooled)};
  }

  /// A transpose that moves only axes of size 1 needs no copy.
  static Variables transpose_as_view(Node& node, Builder& add) {
    const ir::Dims& from = shape_of(node.input(0));
    std::vector<int64_t> moved = passes::permutation_of(node);
    if (!node.is("Transpose") || moved.empty()) return {};
    std::erase_if(moved, [&](int64_t axis) { return from[axis].is(1); });
    const auto target = passes::constant_target(from, shape_of(node.output()));
    if (!target || !std::is_sorted(moved.begin(), moved.end())) return {};
    return {add.reshape(node.input(0), *target)};
  }

  struct Packed {
    /// Weak, so that the unpacked weights can go; it tells a reused address from the original.
    std::weak_ptr<const ir::Constant> source;
    ir::ConstantPtr result;
  };

  const Kernels& kernels_;
  Team& team_;
  runtime::Backend::Progress progress_;
  passes::Rewriter to_cpu_;
  passes::Rewriter finish_;
  std::map<std::pair<const ir::Constant*, int64_t>, Packed> packed_;
  size_t layers_ = 0;
  size_t done_ = 0;
};

}  // namespace

void lower_graph(ir::Graph& graph, const Kernels& kernels, Team& team,
                 runtime::Backend::Progress progress) {
  Lowering lowering(kernels, team, progress);
  lowering.prepare(graph);
  lowering.lower(graph);
}

}  // namespace ferrule::cpu
