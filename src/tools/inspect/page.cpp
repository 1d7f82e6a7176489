// The HTML page of a model.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "base/os/folders.h"
#include "engine/access.h"
#include "engine/build/compile.h"
#include "engine/build/devices.h"
#include "engine/text.h"
#include "ferrule/inspect.h"
#include "tools/files/inputs.h"
#include "tools/files/outputs.h"
#include "tools/inspect/facts.h"
#include "tools/inspect/inspect.h"
#include "tools/inspect/page_graphs.h"
#include "tools/steps/steps.h"

namespace ferrule::tools {
namespace {

/// The files of page/, which CMake puts together.
constexpr std::string_view kPageTemplate =
#include "page_template.inc"
    ;

/// What the engine does with one set of inputs.
struct PageRun {
  std::optional<Engine> engine;
  /// Holds the nodes of `steps`. Null if there is an obstacle.
  engine::ProgramPtr program;
  Steps steps;
  Shapes shapes;
  /// The inputs with defaults that are given other values.
  std::vector<std::string> fed;
  /// 0 without a profile.
  size_t timed_runs = 0;
  /// Why there are no steps.
  std::string obstacle;
};

void plan_steps(const engine::Core& core, const ToolOptions& options, PageRun& run) {
  const Shapes shapes = choose_shapes(core.signature(), options.shapes, core.options().opt_shapes);
  try {
    run.steps = core.plan(shapes).steps;
    run.program = core.program();
    run.shapes = shapes;
  } catch (const Error& error) {
    run.obstacle =
        fmt::format("The model cannot run on {}: {}", engine::format_shapes(shapes), error.what());
  }
}

void time_steps(const engine::Core& core, const ToolOptions& options, PageRun& run) {
  Values inputs = given_inputs(core.signature(), options);
  const bool some_are_random = fill_inputs(core, options.shapes, inputs);
  Context context(*run.engine);
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  run_with_advice(inputs, some_are_random, [&] { context.run({options.cancel}); });

  // The first run bound a plan, so the second is the one that tells how many fit in the time.
  constexpr double kMilliseconds = 2000;
  const auto start = std::chrono::steady_clock::now();
  context.run({options.cancel});
  const double each = milliseconds(std::chrono::steady_clock::now() - start);
  run.timed_runs = static_cast<size_t>(std::clamp(kMilliseconds / std::max(each, 1.0), 3.0, 51.0));
  run.steps = median_profile(context, run.timed_runs, {options.cancel});

  run.shapes = shapes_of(inputs);
  for (const ValueInfo& input : core.signature().inputs_with_defaults) {
    if (inputs.contains(input.name)) run.fed.push_back(input.name);
  }
  run.program = run.fed.empty() ? core.program() : core.program_feeding(run.fed);
}

PageRun find_steps(engine::Source source, const ir::Model& model, bool with_profile,
                   const ToolOptions& options) {
  // A device that is not there is no fault of the model's.
  if (!options.device.empty()) engine::Target({.device = options.device});
  PageRun run;
  try {
    run.engine = open_engine(std::move(source), options);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    run.obstacle = fmt::format("The model cannot be built: {}", error.what());
  }
  if (run.engine) {
    (with_profile ? time_steps : plan_steps)(EngineAccess::core(*run.engine), options, run);
  }
  if (!run.program && !options.shapes.empty()) {
    run.shapes = choose_shapes(engine::declared_signature(*model.graph), options.shapes, {});
  }
  return run;
}

ir::GraphPtr graph_for_shapes(const ir::Model& model, engine::Signature signature,
                              const PageRun& run) {
  for (auto* inputs : {&signature.inputs, &signature.inputs_with_defaults}) {
    for (ValueInfo& input : *inputs) {
      const auto shape = run.shapes.find(input.name);
      if (shape == run.shapes.end() || input.type.kind != Value::Kind::Tensor) continue;
      input.type.shape.emplace();
      for (const int64_t size : shape->second) input.type.shape->push_back({.size = size});
    }
  }
  return graph_with_facts(model, signature, run.fed);
}

/// Labels and texts.
Json about_json(const ir::Model& model, const PageRun& run) {
  Json about = Json::array();
  const auto add = [&](std::string_view label, const std::string& text) {
    if (!text.empty()) about.push_back(Json::array({label, text}));
  };
  add("shapes", engine::format_shapes(run.shapes));
  add("layers", std::to_string(model.graph->deep_node_count()));
  add("weights", format_bytes(engine::weight_bytes(*model.graph)));
  if (run.engine) {
    const engine::Core& core = EngineAccess::core(*run.engine);
    add("target",
        fmt::format("{}, {}, {} thread{}", core.program()->backend().target(), core.precision(),
                    run.engine->threads(), run.engine->threads() == 1 ? "" : "s"));
  }
  if (run.timed_runs > 0) add("times", fmt::format("medians of {} runs", run.timed_runs));
  const Metadata metadata = engine::metadata_of(model);
  if (!metadata.producer_name.empty()) {
    add("producer", metadata.producer_name + " " + metadata.producer_version);
  }
  for (const auto& [domain, version] : metadata.opsets) {
    add("opset", fmt::format("{}{}{}", domain, domain.empty() ? "" : " ", version));
  }
  add("description", metadata.description);
  add("written by", "ferrule " + version());
  return about;
}

Json page_json(const ir::Model& model, const PageRun& run, const std::string& path) {
  const engine::Signature signature = run.engine ? EngineAccess::core(*run.engine).signature()
                                                 : engine::declared_signature(*model.graph);
  const ir::GraphPtr general = graph_with_facts(model, signature, run.fed);
  const ir::GraphPtr sized = graph_for_shapes(model, signature, run);
  const Fusions fusions =
      run.program ? find_fusions(*model.graph, *general, *sized, run.program->graph(), run.steps)
                  : Fusions();
  Json steps = Json::array();
  for (const runtime::StepReport& step : run.steps) {
    Json& entry = steps.emplace_back(json_of(step_of(step)));
    if (run.timed_runs > 0) entry["ms"] = milliseconds(step.duration);
  }
  const auto numbers = tensor_numbers(*model.graph);
  for (const auto& [step, tensor] : fusions.reorders) {
    steps[step]["reorders"] = numbers.at(tensor);
  }
  Json properties = Json::array();
  for (const auto& [key, value] : model.metadata) properties.push_back(Json::array({key, value}));

  Json json;
  json["name"] = os::parse_path(path).filename().string();
  json["about"] = about_json(model, run);
  json["properties"] = std::move(properties);
  json["obstacle"] = run.obstacle;
  json["groups"] = fusions.groups;
  json["steps"] = std::move(steps);
  json["graphs"] = graphs_json(model, *general, *sized, fusions);
  return json;
}

std::string page_text(const Json& json) {
  constexpr std::string_view kMark = "@DATA@";
  const size_t mark = kPageTemplate.find(kMark);
  std::string text(kPageTemplate.substr(0, mark));
  // Only a "<" can end a script element or change how it is read, and JSON has them only in
  // strings.
  for (const char c : json_text(json)) {
    text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  return text.append(kPageTemplate.substr(mark + kMark.size()));
}

}  // namespace
}  // namespace ferrule::tools

namespace ferrule {

void write_page(const std::string& model, const std::string& output, bool with_profile,
                const ToolOptions& options) {
  tools::guard_output(output, OutputType::Text, {.models = {model}, .inputs = options.input_files});
  engine::Source source(model);
  ThreadPool alone(1);
  tools::check_engine_file(source);
  const ir::Model read = source.model(alone);
  const tools::PageRun run = tools::find_steps(std::move(source), read, with_profile, options);
  write_file(output, bytes_of(tools::page_text(tools::page_json(read, run, model))));
  if (!run.obstacle.empty()) notify(options.callbacks, "no steps are shown. " + run.obstacle);
}

}  // namespace ferrule
