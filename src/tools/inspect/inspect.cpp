#include "tools/inspect/inspect.h"

#include <algorithm>

#include "backends/registry.h"
#include "engine/access.h"
#include "engine/build/compile.h"
#include "engine/caches.h"
#include "ferrule/inspect.h"
#include "passes/simplify/simplify.h"
#include "tools/files/inputs.h"
#include "tools/steps/steps.h"

namespace ferrule {
namespace {

void count_model_flops(ir::Graph& graph, engine::Signature signature, Inspection& found) {
  engine::require_supported(graph);
  for (ValueInfo& input : signature.inputs) {
    if (input.type.kind != Value::Kind::Tensor) found.shapes.erase(input.name);
  }
  engine::apply_limits({.shapes = found.shapes}, signature);
  engine::set_input_facts(graph, signature);
  passes::simplify(graph);
  double flops = 0;
  for (const ir::Node& node : graph.nodes()) {
    const auto is_concrete = [](const ir::Variable* variable) {
      return variable == nullptr || variable->fact.is_concrete();
    };
    if (!node.subgraphs().empty() ||
        !std::all_of(node.inputs().begin(), node.inputs().end(), is_concrete) ||
        !std::all_of(node.outputs().begin(), node.outputs().end(), is_concrete)) {
      found.flops_are_partial = true;
      continue;
    }
    const std::unique_ptr<ops::Operator> op = ops::make_operator(node);
    ops::Inference rule(node, ops::operand_facts(node));
    rule.apply(*op);
    flops += op->flops(rule);
  }
  found.flops = flops;
}

/// Some files leave the sizes of a KV cache's heads free, and only shape inference finds them.
engine::Signature with_cache_sizes(const ir::Model& model, engine::Signature signature) {
  if (engine::cache_pairs(signature).empty()) return signature;
  try {
    const ir::GraphPtr graph = engine::working_graph(model);
    engine::check_graph(*graph, signature);
    ops::infer_graph(*graph);
    engine::adopt_output_facts(*graph, signature);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Counting the FLOPs reports the fault.
  }
  return signature;
}

Inspection inspect_model(const ir::Model& model, const Shapes& shapes) {
  const engine::Signature signature = engine::declared_signature(*model.graph);
  Inspection found{.metadata = engine::metadata_of(model),
                   .inputs = signature.inputs,
                   .inputs_with_defaults = signature.inputs_with_defaults,
                   .outputs = signature.outputs,
                   .layers = model.graph->deep_node_count(),
                   .weight_bytes = engine::weight_bytes(*model.graph),
                   .shapes = engine::choose_shapes(with_cache_sizes(model, signature), shapes, {}),
                   .operators = engine::count_operators(*model.graph)};
  // Failures are tolerated, because a model that cannot be built is the one that most needs
  // describing.
  try {
    const ir::GraphPtr graph = engine::working_graph(model);
    found.unsupported_operators = engine::count_operators(*graph, true);
    count_model_flops(*graph, signature, found);
  } catch (const Error& error) {
    found.obstacle =
        found.unsupported_operators.empty() ? error.what() : "some operators are not supported";
  }
  return found;
}

Inspection inspect_engine(const Engine& engine, const Shapes& shapes) {
  const engine::Core& core = EngineAccess::core(engine);
  Report report = engine.report();
  Inspection found{
      .metadata = engine.metadata(),
      .inputs = engine.inputs(),
      .inputs_with_defaults = engine.inputs_with_defaults(),
      .outputs = engine.outputs(),
      .layers = report.layers_before,
      .weight_bytes = report.weight_bytes,
      .shapes = engine::choose_shapes(core.signature(), shapes, core.options().opt_shapes),
      .int8_layers = int8_layers(engine)};
  try {
    const runtime::PlanReport plan = core.plan(found.shapes);
    found.steps = tools::steps_of(plan.steps);
    found.flops = 0;
    for (const Step& step : found.steps) *found.flops += step.flops;
    found.flops_are_partial = plan.has_dynamic_steps;
    if (!report.workspace_bytes || !shapes.empty()) {
      report.workspace_bytes = plan.workspace_bytes;
      report.workspace_shapes = found.shapes;
      report.workspace_grows = plan.has_dynamic_steps;
    }
  } catch (const Error& error) {
    found.obstacle = error.what();
  }
  found.report = std::move(report);
  return found;
}

}  // namespace

void tools::check_engine_file(const engine::Source& source) {
  Team alone;
  if (const engine::SectionReader* file = source.engine_file()) {
    engine::check_every_section(*file, alone);
  }
}

Inspection inspect(const std::string& model, const ToolOptions& options) {
  // Mapped, so that a model larger than the memory can be described too.
  engine::Source source(model, {}, /*memory_map=*/true);
  tools::check_engine_file(source);
  if (source.engine_file() != nullptr)
    return inspect_engine(tools::open_engine(std::move(source), options), options.shapes);
  ThreadPool alone(1);
  Inspection found = inspect_model(source.model(alone), options.shapes);
  // Whoever names a GPU wants to know which steps run on it.
  if (!options.device.empty() && backends::find_device(options.device).backend.is_gpu &&
      found.unsupported_operators.empty()) {
    found.steps =
        inspect_engine(tools::open_engine(std::move(source), options), options.shapes).steps;
  }
  return found;
}

}  // namespace ferrule
