#include "tools/rewrite/quantize.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/names.h"
#include "base/notices.h"
#include "engine/access.h"
#include "engine/calibration/relative_error.h"
#include "engine/calibration/stacks.h"
#include "engine/precision/narrowing.h"
#include "passes/rewriter.h"
#include "passes/simplify/simplify.h"
#include "quantization/qdq/nan_flags.h"
#include "quantization/qdq/row_quantization.h"
#include "quantization/qdq/unsigned_weights.h"
#include "tools/models.h"
#include "tools/rewrite/opset.h"
#include "tools/rewrite/simplify.h"

namespace ferrule::tools {
namespace {

void infer_all_facts(ir::Graph& graph) {
  engine::set_input_facts(graph, engine::declared_signature(graph));
  passes::for_each_graph(graph, [](ir::Graph& each) {
    ops::infer_graph(each, /*lenient=*/true);
    for (const ir::Node& node : each.nodes()) {
      for (ir::Graph* body : node.subgraphs()) passes::pass_facts_in(node, *body);
    }
  });
}

/// A file keeps operators that an engine spells out or merges, so it need not round in the very
/// same places.
double error_between(const ir::Model& exact, const ir::Model& rounded, const std::string& name,
                     const BuildOptions& options) {
  const BuildOptions plain{.threads = options.threads, .callbacks = options.callbacks};
  const Engine expected = EngineAccess::build({exact, name}, plain);
  const Engine actual = EngineAccess::build({rounded, name}, plain);
  double worst = 0;
  for (const Values& sample : engine::unstacked_samples(
           options.calibrate, EngineAccess::core(expected).signature(), options)) {
    const Values found = actual.run(sample);
    for (const auto& [output, value] : expected.run(sample)) {
      worst = std::max(worst, engine::relative_error(value, found.at(output)));
    }
  }
  return worst;
}

/// Simplified, for opset 13 or later, with every fact set and each layer named as an engine would.
ir::Model ready_to_quantize(const ir::Model& model) {
  ir::Model named = copy_of(with_opset_13(model));
  // As in an engine, inputs with defaults are weights.
  std::erase_if(named.graph->inputs, [](const ir::Variable* input) { return input->initializer; });
  list_initializers(named);
  engine::name_nodes(*named.graph);
  ir::Model result = simplified(named);
  // A Gemm that is made of a MatMul and an Add has the name of the Add.
  std::map<std::string, std::string> products;
  passes::for_each_graph(*named.graph, [&](const ir::Graph& each) {
    for (const ir::Node& node : each.nodes()) {
      const ir::Node* sum = node.is("MatMul") ? passes::sole_reader(node.output()) : nullptr;
      if (sum != nullptr && sum->is("Add")) products[sum->name] = node.name;
    }
  });
  passes::for_each_graph(*result.graph, [&](ir::Graph& each) {
    for (ir::Node& node : each.nodes()) {
      if (node.is("Gemm") && products.contains(node.name)) node.name = products[node.name];
    }
  });
  unlist_initializers(result);
  engine::name_nodes(*result.graph);
  infer_all_facts(*result.graph);
  return result;
}

/// A stored engine may have static matrix layers. In a file those would make a number of NaN.
void take_ranges_by_row(const std::vector<engine::Layer>& layers, engine::Decisions& decisions) {
  std::set<std::string> matrices;
  for (const engine::Layer& layer : layers) {
    if (layer.kind == engine::Layer::Kind::Matrix) matrices.insert(layer.name());
  }
  for (engine::LayerDecision& decision : decisions.layers) {
    if (matrices.contains(decision.name)) decision.grid.reset();
  }
}

}  // namespace

Quantized quantized(const engine::Source& source, const BuildOptions& options) {
  const engine::Narrowing int8{Precision::Int8};
  const ir::Model model = model_in(source);
  const std::string& name = source.name();
  ir::Model result;
  try {
    result = ready_to_quantize(model);
    require(!int8.layers_of(*result.graph).empty(),
            "it has no Conv, MatMul or Gemm with constant float32 weights to quantise. One that is "
            "quantised already runs as it is; for one in float16, build an engine");
  } catch (const Error& error) {
    rethrow_with_context(error, name);
  }
  const engine::SectionReader* file = source.engine_file();
  const bool is_decided = file != nullptr && options.calibrate.empty() &&
                          find_precision(engine::read_options(*file).precision) == int8.precision;
  engine::Decisions decisions =
      is_decided
          ? engine::read_decisions(*file)
          : EngineAccess::core(EngineAccess::build({copy_of(result), name}, options)).decisions();

  take_ranges_by_row(int8.layers_of(*result.graph), decisions);
  std::vector<std::string> misfits = engine::apply_decisions(*result.graph, int8, decisions);
  std::erase_if(decisions.layers, [&](const engine::LayerDecision& layer) {
    return std::ranges::count(misfits, layer.name) > 0;
  });
  if (!misfits.empty()) {
    notify(options.callbacks,
           fmt::format("{} stay in float32, as they are part of other operators.",
                       some_names(misfits)));
  }
  const int opset = opset_of(result);
  passes::for_each_graph(*result.graph, [&](ir::Graph& each) {
    passes::add_nan_flags(each);
    passes::decompose_row_quantization(each, opset);
    passes::make_weights_unsigned(each);
    for (ir::Node& node : each.nodes()) {
      if (node.domain.empty()) node.opset = opset;
    }
  });
  tidy_names(*result.graph);
  list_initializers(result);

  if (std::optional<Measurement>& measurement = decisions.measurement; measurement && !is_decided) {
    measurement->error = error_between(model, result, name, options);
    require(measurement->error <= options.max_error.value_or(measurement->error),
            "as ONNX, {} has an error of {:.3g} in int8, though its engine is within the budget. "
            "Try one that is a little lower or higher",
            name, measurement->error);
  }
  return {std::move(result), std::move(decisions)};
}

}  // namespace ferrule::tools
