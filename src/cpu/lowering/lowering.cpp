#include "cpu/lowering/lowering.h"

#include <algorithm>

#include "cpu/lowering/packer.h"
#include "passes/duplicates.h"
#include "passes/fuse.h"
#include "passes/widen.h"

namespace ferrule::cpu {
namespace {

/// A transpose that moves only axes of size 1 needs no copy.
Variables transpose_as_view(Node& node, Builder& add) {
  const ir::Dims& from = shape_of(node.input(0));
  std::vector<int64_t> moved = passes::permutation_of(node);
  if (!node.is("Transpose") || moved.empty()) return {};
  std::erase_if(moved, [&](int64_t axis) { return from[axis].is(1); });
  const auto target = passes::constant_target(from, shape_of(node.output()));
  if (!target || !std::is_sorted(moved.begin(), moved.end())) return {};
  return {add.reshape(node.input(0), *target)};
}

/// Sums of squares, from parts that have fast steps.
Variables spell_out_square_sum(Node& node, Builder& add) {
  const auto axes = passes::reduced_axes(node);
  Variable* x = node.input(0);
  if (!node.domain.empty() || !axes || axes->empty() || x->fact.type != DataType::Float32)
    return {};
  Variable* sum = add("ReduceSum", {add("Mul", {x, x}), add.integers(*axes)},
                      {{"keepdims", node.attributes.integer("keepdims", 1)}});
  return {node.is("ReduceL2") ? add("Sqrt", {sum}) : sum};
}

struct LoweringStages {
  LoweringStages() {
    for (Rewriter* stage : {&spell_out, &layout}) passes::add_folding(*stage);
    for (Rewriter* stage : {&spell_out, &layout, &epilogues, &views}) passes::add_cleanups(*stage);
    passes::add_transposed_convolutions(spell_out);
    spell_out.add_for({"ReduceL2", "ReduceSumSquare"}, spell_out_square_sum);
    passes::add_layout_propagation(layout);
    add_channels_last_forms(layout);
    passes::add_epilogues(epilogues);
    passes::add_attention_operands(epilogues);
    add_block_fusion(blocks);
    views.add_for({"Transpose"}, transpose_as_view);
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

void for_each_graph(ir::Graph& graph, FunctionRef<void(ir::Graph&)> action) {
  action(graph);
  for (const Node& node : graph.nodes()) {
    for (ir::Graph* body : node.subgraphs()) for_each_graph(*body, action);
  }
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

void lower_graph(ir::Graph& graph, const Kernels& kernels, Team& team,
                 const runtime::LowerOptions& options) {
  const LoweringStages& stages = lowering_stages();
  Packer packer(kernels, team, options);
  for_each_graph(graph, [&](ir::Graph& each) {
    passes::widen_halves(each);
    stages.spell_out.sweep(each);
    passes::fuse(each);
    stages.layout.sweep(each);
    stages.epilogues.sweep(each);
    packer.survey(each);
  });
  const std::map<std::string, Shape> unknown;
  for_each_graph(graph, [&](ir::Graph& each) {
    packer.pack(each, *usual_copy(each, &each == &graph ? options.usual_shapes : unknown));
    for (const Rewriter* stage : {&stages.blocks, &stages.views, &stages.elementwise}) {
      stage->sweep(each);
    }
    passes::merge_duplicates(each);
  });
}

}  // namespace ferrule::cpu
