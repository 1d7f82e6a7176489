#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/page.h"
#include "cli/precision.h"
#include "cli/progress.h"
#include "cli/steps.h"
#include "cli/text.h"
#include "engine/access.h"
#include "engine/build/compile.h"
#include "engine/text.h"
#include "passes/simplify/simplify.h"

namespace ferrule::cli {
namespace {

using OperatorCounts = std::map<std::string, size_t>;

/// The commonest first.
std::string counts_text(const OperatorCounts& counts) {
  std::multimap<size_t, std::string, std::greater<>> sorted;
  for (const auto& [name, count] : counts) sorted.emplace(count, name);
  std::string text;
  for (const auto& [count, name] : sorted) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
  }
  return text;
}

void print_metadata(const Metadata& metadata) {
  if (!metadata.producer_name.empty()) {
    print_line("producer", metadata.producer_name + " " + metadata.producer_version);
  }
  for (const auto& [domain, version] : metadata.opsets) {
    print_line("opset", opset_text(domain, version));
  }
  constexpr size_t kLongest = 80;
  for (const auto& [key, value] : metadata.properties) {
    const size_t shown = std::min(kLongest, value.find('\n'));
    print_line("property",
               key + ": " + value.substr(0, shown) + (value.size() > shown ? "..." : ""));
  }
}

Json description_json(const char* kind, const Metadata& metadata,
                      const engine::Signature& signature) {
  Json json;
  json["kind"] = kind;
  json["producer_name"] = metadata.producer_name;
  json["producer_version"] = metadata.producer_version;
  json["opsets"] = metadata.opsets;
  json["properties"] = metadata.properties;
  json["inputs"] = json_of(signature.inputs);
  json["inputs_with_defaults"] = json_of(signature.inputs_with_defaults);
  json["outputs"] = json_of(signature.outputs);
  return json;
}

/// The work of one run, on shapes that may be only a guess.
struct Work {
  Shapes shapes;
  std::optional<double> flops;
  /// Whether some of it depends on data, and is left out.
  bool is_partial = false;
  /// Why there is no count.
  std::string obstacle;

  std::string text() const {
    const std::string inputs = engine::format_shapes(shapes);
    if (!flops) return fmt::format("not known for {}: {}", inputs, obstacle);
    return fmt::format("{}{:.4g} GFLOP for {}", is_partial ? "at least " : "", *flops / 1e9,
                       inputs);
  }
  void add_to(Json& json) const {
    json["shapes"] = json_of(shapes);
    json["flops"] = flops ? Json(*flops) : Json();
  }
};

void count_model_flops(ir::Graph& graph, engine::Signature signature, Work& work) {
  engine::require_supported(graph);
  for (ValueInfo& input : signature.inputs) {
    if (input.type.kind != Value::Kind::Tensor) work.shapes.erase(input.name);
  }
  engine::apply_limits({.shapes = work.shapes}, signature);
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
      work.is_partial = true;
      continue;
    }
    const std::unique_ptr<ops::Operator> op = ops::make_operator(node);
    ops::Inference rule(node, ops::operand_facts(node));
    rule.apply(*op);
    flops += op->flops(rule);
  }
  work.flops = flops;
}

void inspect_model(const ir::Model& model, const Arguments& arguments) {
  const engine::Signature signature = engine::declared_signature(*model.graph);
  const Metadata metadata = engine::metadata_of(model);
  const OperatorCounts operators = engine::count_operators(*model.graph);
  const size_t weight_bytes = engine::weight_bytes(*model.graph);
  OperatorCounts unsupported;
  Work work{choose_shapes(signature, arguments.shapes, {})};
  // Failures are tolerated, because a model that cannot be built is the one that most needs
  // describing.
  try {
    const ir::GraphPtr graph = engine::working_graph(model);
    unsupported = engine::count_operators(*graph, true);
    count_model_flops(*graph, signature, work);
  } catch (const Error& error) {
    work.obstacle = unsupported.empty() ? error.what() : "some operators are not supported";
  }

  if (arguments.json) {
    Json json = description_json("model", metadata, signature);
    json["layers"] = model.graph->deep_node_count();
    json["operators"] = operators;
    json["unsupported_operators"] = unsupported;
    json["weight_bytes"] = weight_bytes;
    work.add_to(json);
    print_json(json);
    return;
  }
  print_line("model", arguments.model);
  print_metadata(metadata);
  fmt::print("{}{}", engine::report_lines("input", signature.inputs),
             engine::report_lines("output", signature.outputs));
  if (const size_t count = signature.inputs_with_defaults.size()) {
    print_line("defaults", "for " + counted(count, "more input"));
  }
  print_line("layers",
             fmt::format("{}: {}", model.graph->deep_node_count(), counts_text(operators)));
  if (!unsupported.empty()) print_line("unsupported", counts_text(unsupported));
  print_line("weights", format_bytes(weight_bytes));
  print_line("work", work.text());
}

void inspect_engine(const Engine& engine, const Arguments& arguments) {
  const engine::Core& core = EngineAccess::core(engine);
  Report report = engine.report();
  Work work{choose_shapes(core.signature(), arguments.shapes, core.options().opt_shapes)};
  runtime::PlanReport plan;
  try {
    plan = core.plan(work.shapes);
    work.flops = total_flops(plan.steps);
    work.is_partial = plan.has_dynamic_steps;
    if (!report.workspace_bytes || !arguments.shapes.empty()) {
      report.workspace_bytes = plan.workspace_bytes;
      report.workspace_shapes = work.shapes;
      report.workspace_grows = plan.has_dynamic_steps;
    }
  } catch (const Error& error) {
    work.obstacle = error.what();
  }

  if (arguments.json) {
    Json json = description_json("engine", engine.metadata(), core.signature());
    json.update(json_of(report));
    if (core.precision() == Precision::Int8)
      json["int8_layers"] = quantization_json(core.decisions());
    work.add_to(json);
    Json& steps = json["steps"] = Json::array();
    for (const runtime::StepReport& step : plan.steps) steps.push_back(json_of(step));
    print_json(json);
    return;
  }
  print_line("engine", arguments.model);
  print_metadata(engine.metadata());
  fmt::print("{}", to_string(report));
  if (core.precision() == Precision::Int8) fmt::print("{}", quantization_lines(core.decisions()));
  print_line("work", work.text());
  if (!plan.steps.empty()) print_steps(plan.steps);
}

/// The files are mapped, so that a model larger than the memory can be described too.
engine::Source open_and_check(const std::string& path) {
  engine::Source source(path, {}, /*memory_map=*/true);
  Team alone;
  if (const engine::SectionReader* file = source.engine_file()) {
    engine::check_every_section(*file, alone);
  }
  return source;
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  if (!arguments.html.empty()) {
    // A pipe can be read only once.
    std::error_code not_there;
    if (std::filesystem::is_regular_file(arguments.model, not_there))
      open_and_check(arguments.model);
    write_page(arguments);
    return;
  }
  engine::Source source = open_and_check(arguments.model);
  if (source.engine_file() != nullptr) {
    inspect_engine(open_engine(std::move(source), arguments), arguments);
  } else {
    ThreadPool alone(1);
    inspect_model(source.model(alone), arguments);
  }
}

}  // namespace ferrule::cli
