#include "tools/rewrite/quantize.h"

#include <algorithm>

#include "base/names.h"
#include "base/notices.h"
#include "engine/access.h"
#include "engine/build/batched_samples.h"
#include "engine/open.h"
#include "passes/rewriter.h"
#include "passes/simplify/simplify.h"
#include "quantization/calibration/relative_error.h"
#include "quantization/policy/policy.h"
#include "quantization/qdq/export.h"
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

/// An exported file keeps operators that an engine decomposes or merges, so it may round in other
/// places, and its error is measured again.
double error_between(const ir::Model& exact, const ir::Model& rounded, const std::string& name,
                     const BuildOptions& options) {
  const BuildOptions defaults{.threads = options.threads, .callbacks = options.callbacks};
  const Engine expected = engine::build_from({exact, name}, defaults);
  const Engine actual = engine::build_from({rounded, name}, defaults);
  double worst = 0;
  for (const Values& sample : engine::unbatched_samples(
           options.calibrate, EngineAccess::core(expected).signature(), options)) {
    const Values found = actual.run(sample);
    for (const auto& [output, value] : expected.run(sample)) {
      worst = std::max(worst, quantization::relative_error(value, found.at(output)));
    }
  }
  return worst;
}

/// Simplifies the model, brings it to opset 13 or later, infers its shapes, and names its layers as
/// an engine would.
ir::Model ready_to_quantize(const ir::Model& model) {
  ir::Model named = copy_of(with_opset_13(model));
  // As in an engine, inputs with defaults are weights.
  std::erase_if(named.graph->inputs, [](const ir::Variable* input) { return input->initializer; });
  list_initializers(named);
  quantization::name_nodes(*named.graph);
  ir::Model result = simplified(named);
  unlist_initializers(result);
  quantization::name_layers_as_engine(*named.graph, *result.graph);
  infer_all_facts(*result.graph);
  return result;
}

}  // namespace

Quantized quantized(const engine::Source& source, const BuildOptions& options) {
  const quantization::Policy int8{Precision::Int8};
  const ir::Model model = model_in(source);
  const std::string& name = source.name();
  ir::Model result;
  try {
    result = ready_to_quantize(model);
    require(!int8.layers_of(*result.graph).empty(),
            "it has no Conv, MatMul or Gemm with constant float32 weights to quantize. One that is "
            "quantized already runs as it is; for one in float16, build an engine");
  } catch (const Error& error) {
    rethrow_with_context(error, name);
  }
  const engine::SectionReader* file = source.engine_file();
  const bool is_decided = file != nullptr && options.calibrate.empty() &&
                          find_precision(engine::read_options(*file).precision) == int8.precision;
  quantization::Decisions decisions =
      is_decided
          ? engine::read_decisions(*file)
          : EngineAccess::core(engine::build_from({copy_of(result), name}, options)).decisions();

  const std::vector<std::string> misfits =
      quantization::export_qdq(*result.graph, opset_of(result), decisions);
  if (!misfits.empty()) {
    notify(options.callbacks,
           fmt::format("{} stay in float32, as they are part of other operators.",
                       some_names(misfits)));
  }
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
