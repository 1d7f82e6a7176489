#include "tools/rewrite/simplify.h"

#include <algorithm>

#include "engine/signature.h"
#include "formats/onnx/writer.h"
#include "passes/simplify/inline_functions.h"
#include "passes/simplify/shrink.h"
#include "tools/models.h"
#include "tools/rewrite/declarations.h"

namespace ferrule::tools {
namespace {

ir::Model shrunk(const ir::Model& model, bool may_grow) {
  ir::Model result = copy_of(model);
  ir::Graph& graph = *result.graph;
  unlist_initializers(result);
  // A function may be written for another opset than its model's.
  const bool is_uniform = std::ranges::all_of(model.functions, [&](const ir::Function& function) {
    return std::ranges::all_of(function.opsets, [&](const auto& opset) {
      return opset_of(model, opset.first) == opset.second || opset_of(model, opset.first) == 0;
    });
  });
  if (may_grow && is_uniform) {
    passes::inline_functions(model, graph);
    result.functions.clear();
  }
  graph.sort();
  engine::set_input_facts(graph, engine::declared_signature(graph));
  passes::shrink(graph, {.opset = opset_of(model), .may_grow = may_grow});
  drop_idle_declarations(graph);
  tidy_names(graph);
  list_initializers(result);
  return result;
}

}  // namespace

ir::Model simplified(const ir::Model& model) {
  const Analysis check(model);
  const uint64_t size = onnx::serialized_size(model);
  for (const bool may_grow : {true, false}) {
    ir::Model result = shrunk(model, may_grow);
    // New names, and a convolution's new bias, may take a little more than what they replace.
    if (onnx::serialized_size(result) <= size + size / 1000 + 1024) return result;
  }
  ir::Model same = copy_of(model);
  same.graph->sort();
  return same;
}

}  // namespace ferrule::tools
