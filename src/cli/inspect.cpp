#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/steps.h"
#include "cli/text.h"

namespace ferrule::cli {
namespace {

using OperatorCounts = std::map<std::string, size_t>;

/// Lists the operators with their counts, the most frequent first.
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
    print_line("opset", fmt::format("{}{}{}", domain, domain.empty() ? "" : " ", version));
  }
  constexpr size_t kLongest = 80;
  for (const auto& [key, value] : metadata.properties) {
    const size_t shown = std::min(kLongest, value.find('\n'));
    print_line("property",
               key + ": " + value.substr(0, shown) + (value.size() > shown ? "..." : ""));
  }
}

Json inspection_json(const Inspection& found) {
  const Metadata& metadata = found.metadata;
  Json json;
  json["kind"] = found.report ? "engine" : "model";
  json["producer_name"] = metadata.producer_name;
  json["producer_version"] = metadata.producer_version;
  json["opsets"] = metadata.opsets;
  json["properties"] = metadata.properties;
  json["inputs"] = json_of(found.inputs);
  json["inputs_with_defaults"] = json_of(found.inputs_with_defaults);
  json["outputs"] = json_of(found.outputs);
  if (found.report) {
    json.update(json_of(*found.report));
    if (found.report->precision == "int8") json["int8_layers"] = json_of(found.int8_layers);
  } else {
    json["layers"] = found.layers;
    json["operators"] = found.operators;
    json["unsupported_operators"] = found.unsupported_operators;
    json["weight_bytes"] = found.weight_bytes;
  }
  json["shapes"] = json_of(found.shapes);
  json["flops"] = found.flops ? Json(*found.flops) : Json();
  if (found.report) json["steps"] = Json::array();
  for (const Step& step : found.steps) json["steps"].push_back(json_of(step));
  return json;
}

std::string work_text(const Inspection& found) {
  const std::string inputs = to_string(found.shapes);
  if (!found.flops) return fmt::format("not known for {}: {}", inputs, found.obstacle);
  return fmt::format("{}{:.4g} GFLOP for {}", found.flops_are_partial ? "at least " : "",
                     *found.flops / 1e9, inputs);
}

void print_model(const Inspection& found) {
  for (const auto& [name, type] : found.inputs) print_line("input", name + ": " + to_string(type));
  for (const auto& [name, type] : found.outputs)
    print_line("output", name + ": " + to_string(type));
  if (const size_t count = found.inputs_with_defaults.size()) {
    print_line("defaults", "for " + counted(count, "more input"));
  }
  print_line("layers", fmt::format("{}: {}", found.layers, counts_text(found.operators)));
  if (!found.unsupported_operators.empty())
    print_line("unsupported", counts_text(found.unsupported_operators));
  print_line("weights", format_bytes(found.weight_bytes));
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  if (!arguments.html.empty()) {
    write_page(arguments.model, arguments.html, arguments.profile,
               tool_options(arguments, Progress()));
    return arguments.json ? print_json({{"saved", arguments.html}})
                          : print_line("saved", arguments.html);
  }
  const Inspection found = inspect(arguments.model, tool_options(arguments, Progress()));
  if (arguments.json) return print_json(inspection_json(found));
  print_line(found.report ? "engine" : "model", arguments.model);
  print_metadata(found.metadata);
  if (found.report) {
    print_to_stdout("{}{}", to_string(*found.report),
                    found.report->precision == "int8" ? to_string(found.int8_layers) : "");
  } else {
    print_model(found);
  }
  print_line("work", work_text(found));
  if (!found.steps.empty()) print_steps(found.steps);
}

}  // namespace ferrule::cli
