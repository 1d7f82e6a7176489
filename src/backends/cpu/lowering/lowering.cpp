#include "backends/cpu/lowering/lowering.h"

#include "backends/cpu/lowering/nbits.h"
#include "backends/cpu/lowering/packer.h"
#include "passes/fuse/blocked_products.h"
#include "passes/fuse/duplicates.h"
#include "passes/fuse/fuse.h"
#include "passes/simplify/widen.h"
#include "quantization/qdq/row_quantization.h"

namespace ferrule::cpu {
namespace {

struct LoweringStages {
  LoweringStages() {
    for (Rewriter* stage : {&spell_out, &layout}) passes::add_folding(*stage);
    for (Rewriter* stage : {&spell_out, &layout, &epilogues, &views}) passes::add_cleanups(*stage);
    passes::add_transposed_convolutions(spell_out);
    passes::add_square_sums(spell_out);
    add_code_forms(spell_out);
    passes::add_layout_propagation(layout);
    add_channels_last_forms(layout);
    passes::add_epilogues(epilogues);
    passes::add_attention_operands(epilogues);
    add_narrow_fusion(blocks);
    add_block_fusion(blocks);
    passes::add_transposes_as_views(views);
    passes::add_elementwise_fusion(elementwise);
  }

  // Before packing.
  Rewriter spell_out;
  Rewriter layout;
  Rewriter epilogues;  ///< Again, for what the transposes kept apart.
  // After it.
  Rewriter blocks;
  Rewriter views;
  Rewriter elementwise;
};

const LoweringStages& lowering_stages() {
  static const LoweringStages stages;
  return stages;
}

/// A copy of a graph, whose facts are those of its usual inputs. Packing cannot use the graph's own
/// even where they are the same, as it replaces the variables that it looks up.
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

void lower_graph(ir::Graph& graph, const Kernels& kernels, DataType narrow, Team& team,
                 const runtime::LowerOptions& options) {
  const LoweringStages& stages = lowering_stages();
  Packer packer(kernels, narrow, team, options);
  NBitsPacker nbits_packer(kernels, team);
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    passes::keep_blocked_weights(each);
    passes::widen_halves(each);
    passes::recognize_row_quantization(each);
    stages.spell_out.sweep(each);
    passes::fuse(each);
    stages.layout.sweep(each);
    stages.epilogues.sweep(each);
    nbits_packer.pack(each);
    packer.survey(each);
  });
  const std::map<std::string, Shape> unknown;
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    packer.pack(each, *usual_copy(each, &each == &graph ? options.usual_shapes : unknown));
    stages.blocks.sweep(each);
    add_nan_masks(each);
    stages.views.sweep(each);
    stages.elementwise.sweep(each);
    passes::merge_duplicates(each);
  });
}

}  // namespace ferrule::cpu
