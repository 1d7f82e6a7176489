#include "backends/cpu/lowering/lowering.h"

#include "backends/cpu/lowering/nbits.h"
#include "backends/cpu/lowering/packer.h"
#include "passes/fuse/blocked_matmul.h"
#include "passes/fuse/duplicates.h"
#include "passes/fuse/fuse.h"
#include "passes/simplify/upcast.h"
#include "quantization/qdq/import.h"

namespace ferrule::cpu {
namespace {

struct LoweringPasses {
  LoweringPasses() {
    for (Rewriter* rewriter : {&decompose, &layout}) passes::add_folding(*rewriter);
    for (Rewriter* rewriter : {&decompose, &layout, &epilogues, &views})
      passes::add_cleanups(*rewriter);
    passes::add_parallel_convolutions(branches);
    passes::add_transposed_convolutions(decompose);
    add_unusual_convolutions(decompose);
    add_decompositions(decompose);
    passes::add_gemm_decomposition(decompose);
    passes::add_square_sums(decompose);
    add_uint8_operators(decompose);
    add_nhwc_movement(layout);
    passes::add_layout_propagation(layout);
    add_nhwc_operators(layout);
    passes::add_epilogues(epilogues);
    passes::add_attention_operands(epilogues);
    add_low_precision_fusion(blocks);
    add_block_fusion(blocks);
    passes::add_transposes_as_views(views);
    add_implicit_movement(views);
    add_prologues(views);
    passes::add_elementwise_fusion(elementwise);
  }

  // Before packing.
  Rewriter branches;
  Rewriter decompose;
  Rewriter layout;
  Rewriter epilogues;  ///< Repeated for nodes that transposes had separated.
  // After packing.
  Rewriter blocks;
  Rewriter views;
  Rewriter elementwise;
};

const LoweringPasses& lowering_passes() {
  static const LoweringPasses rewriters;
  return rewriters;
}

/// A copy of a graph with the facts that its usual input shapes give. Packing needs a copy even if
/// those facts are the graph's own, because it replaces the variables that it looks up.
ir::GraphPtr usual_copy(const ir::Graph& graph, const std::map<std::string, Shape>& shapes) {
  ir::GraphPtr copy = graph.clone();
  bool differs = false;
  for (Variable* input : copy->inputs) {
    const auto found = shapes.find(input->name());
    if (found == shapes.end() || input->fact.is_concrete()) continue;
    input->fact.shape = ir::to_dims(found->second);
    differs = true;
  }
  if (differs) ops::infer_graph(*copy, /*lenient=*/true);
  return copy;
}

}  // namespace

void lower_graph(ir::Graph& graph, const Kernels& kernels, DataType half_type, Team& team,
                 const runtime::LowerOptions& options) {
  const LoweringPasses& rewriters = lowering_passes();
  Packer packer(kernels, half_type, team, options);
  Rewriter fed_convolutions;
  add_fed_convolutions(fed_convolutions, kernels);
  Rewriter stems;
  add_stems(stems, kernels);
  NBitsPacker nbits_packer(kernels, team);
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    passes::keep_blocked_weights(each);
    passes::upcast_halves(each);
    quantization::import_qdq(each);
    if (half_type == DataType::Float32) rewriters.branches.sweep(each);
    rewriters.decompose.sweep(each);
    passes::fuse(each);
    passes::fuse_caches(each);
    fed_convolutions.sweep(each);
    rewriters.layout.sweep(each);
    rewriters.epilogues.sweep(each);
    nbits_packer.pack(each);
    packer.survey(each);
  });
  const std::map<std::string, Shape> unknown;
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    packer.pack(each, *usual_copy(each, &each == &graph ? options.usual_shapes : unknown));
    stems.sweep(each);
    rewriters.blocks.sweep(each);
    add_nan_masks(each);
    rewriters.views.sweep(each);
    extend_earlier_concats(each);
    rewriters.elementwise.sweep(each);
    passes::merge_duplicates(each);
  });
}

}  // namespace ferrule::cpu
