#include "engine/build/builder.h"

#include <chrono>

#include "base/byte_size.h"
#include "engine/build/batched_samples.h"
#include "engine/build/compile.h"
#include "engine/build/custom_operators.h"
#include "engine/text.h"
#include "passes/simplify/simplify.h"
#include "quantization/policy/reduce.h"
#include "runtime/executor.h"

namespace ferrule::engine {
namespace {

using quantization::ModelPrecision;

quantization::Policy policy_of(const Target& target) {
  return {target.precision, target.definition->is_gpu};
}

void set_precision(Built& built, Precision precision) {
  built.target = built.target.in(precision);
  built.options.precision = to_string(precision);
  built.decisions = {};
}

void lower(const Built& built, ir::Graph& graph, const runtime::LowerOptions& options) {
  Team team(*built.pool);
  built.target.backend->lower(graph, team, options);
}

ProgramPtr make_program(const Built& built, const ir::GraphPtr& graph, const ir::Model& model) {
  // Exporters write over a model's file in place, which must not change a running engine.
  if (built.source.is_mapped_onnx()) detach_constants(*graph, model);
  return std::make_shared<const runtime::Program>(graph, built.target.backend);
}

/// Sets the program and the cache's graph, in the model's precision if `own` is set.
void build_program(Built& built, const ir::Model& model, const BuildOptions& request,
                   const std::optional<ModelPrecision>& own) {
  const Callbacks& callbacks = request.callbacks;
  Summary& summary = built.cache.summary;
  const ir::GraphPtr graph = working_graph(model);
  summary.has_custom_operators = uses_custom_operators(*graph);
  const Shapes usual = usual_shapes(built.signature(), built.options);
  if (request.tune > 0 && usual.size() < built.signature().inputs.size()) {
    notify(callbacks, fmt::format("{} has inputs of free sizes, and layers that depend on them "
                                  "are not tuned. Give their usual shapes.",
                                  built.source.name()));
  }
  if (callbacks.progress) callbacks.progress("simplifying", 0, 0);
  check_graph(*graph, summary.signature);
  if (built.target.precision == Precision::Fp32) {
    passes::simplify(*graph, !built.target.backend->has_device());
  } else {
    quantization::CalibrationTask task{*graph, request,    policy_of(built.target), {}, {},
                                       usual,  *built.pool};
    if (!request.calibrate.empty()) {
      if (built.target.in_effect() == built.target.precision) task.backend = built.target.backend;
      task.fp32_backend = built.target.in(Precision::Fp32).backend;
      task.samples = unbatched_samples(request.calibrate, built.signature(), request);
    }
    quantization::reduce_precision(task, own, built.source.name(), built.target.backend->target(),
                                   built.decisions);
  }
  lower(built, *graph, {usual, request.tune, callbacks.progress});
  adopt_output_facts(*graph, summary.signature);
  built.program = make_program(built, graph, model);
  built.cache.graph = graph;
  if (built.target.backend->has_device()) {
    const std::string notice =
        check_on_device(*built.program, built.signature(), usual, *built.pool, callbacks);
    if (!notice.empty()) notify(callbacks, fmt::format("{} {}.", built.source.name(), notice));
  }
}

}  // namespace

runtime::PlanReport Built::plan(const Shapes& shapes) const {
  std::vector<ir::Fact> facts;
  for (const ValueInfo& input : signature().inputs) {
    ir::Fact& fact = facts.emplace_back(shapeless_fact_of(input.type));
    if (input.type.kind == Value::Kind::Tensor) {
      fact = ir::Fact::tensor(fact.type, ir::to_dims(shapes.at(input.name)));
    }
  }
  return runtime::Executor(*program, *pool, options.workspace.value_or(SIZE_MAX)).plan(facts);
}

void build_model(Built& built, const BuildOptions& request) {
  const Callbacks& callbacks = request.callbacks;
  const auto start = std::chrono::steady_clock::now();
  if (callbacks.progress) callbacks.progress("reading", 0, 0);
  built.source.keep_model(*built.pool);
  const ir::Model model = built.source.model(*built.pool);
  Summary& summary = built.cache.summary;
  summary = {declared_signature(*model.graph), metadata_of(model), model.graph->deep_node_count()};
  if (const auto opset = summary.metadata.opsets.find("");
      opset != summary.metadata.opsets.end() && opset->second > ops::kNewestOpset) {
    notify(callbacks, fmt::format("{} uses opset {}, and this release knows those up to {}: its "
                                  "operators will run as they were then. Check the results.",
                                  built.source.name(), opset->second, ops::kNewestOpset));
  }
  try {
    apply_limits(built.options, summary.signature);
    std::optional<ModelPrecision> own;
    if (built.target.leaves_precision_to_model || built.decisions.follows_model) {
      const ir::GraphPtr graph = working_graph(model);
      check_graph(*graph, summary.signature);
      own = ModelPrecision::of(*graph);
    }
    const Precision fallback = built.target.precision;
    if (own && built.target.leaves_precision_to_model) set_precision(built, own->precision());
    try {
      build_program(built, model, request, own);
    } catch (const Error& error) {
      // A 16-bit model may overflow on random input. The user did not ask for 16 bits, so fall
      // back.
      if (error.kind() != ErrorKind::Device || built.target.precision == fallback) throw;
      notify(callbacks,
             fmt::format("{} runs in {}, because the check of its own {} failed: {}",
                         built.source.name(), fallback, built.options.precision, error.what()));
      set_precision(built, fallback);
      build_program(built, model, request, std::nullopt);
    }
  } catch (const Error& error) {
    rethrow_with_context(error, built.source.name());
  }
  summary.build_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void check_largest_shapes(const Built& built, const Callbacks& callbacks) {
  const std::optional<Shapes> shapes = largest_shapes(built.signature(), built.options);
  if (!shapes) return;
  size_t needed = 0;
  try {
    needed = built.plan(*shapes).workspace_bytes;
  } catch (const Error& error) {
    // Smaller shapes may still run, so this is no reason to refuse the build.
    notify(callbacks, fmt::format("{} cannot run on {}: {}", built.source.name(),
                                  format_shapes(*shapes), error.what()));
  }
  if (built.options.workspace && needed > *built.options.workspace) {
    fail(ErrorKind::Limit,
         "{} needs a workspace of {} ({} bytes) for {}, but the limit is {}. Raise the limit, or "
         "build for smaller shapes.",
         built.source.name(), format_bytes(needed), needed, format_shapes(*shapes),
         format_bytes(*built.options.workspace));
  }
}

ProgramPtr build_feeding(const Built& built, const std::vector<std::string>& fed) {
  const ir::Model model = built.source.model(*built.pool);
  const ir::GraphPtr graph = working_graph(model, fed);
  check_graph(*graph, built.signature());
  if (built.target.precision == Precision::Fp32) {
    passes::simplify(*graph, !built.target.backend->has_device());
  } else {
    quantization::reduce_precision_again(*graph, policy_of(built.target), built.decisions);
  }
  lower(built, *graph, {usual_shapes(built.signature(), built.options)});
  return make_program(built, graph, model);
}

}  // namespace ferrule::engine
