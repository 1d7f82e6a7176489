// The commands that write ONNX: convert, simplify, extract and pad.
#include <array>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/precision.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "engine/text.h"
#include "formats/onnx/writer.h"
#include "tools/compare/verify.h"
#include "tools/models.h"
#include "tools/pad/pad.h"
#include "tools/rewrite/extract.h"
#include "tools/rewrite/quantize.h"
#include "tools/rewrite/simplify.h"
#include "tools/sizes/sizes.h"

namespace ferrule::cli {
namespace {

/// What a command has to say, for people and for programs.
struct Findings {
  std::string lines;
  Json json = Json::object();
};

using Rewrite = FunctionRef<ir::Model(const ir::Model&, Findings&)>;

void rewrite_and_save(const Arguments& arguments, Rewrite rewrite) {
  refuse_to_overwrite(arguments.output, arguments, /*may_replace_model=*/true);
  const ir::Model model = tools::open_model(arguments.model);
  Findings findings;
  ir::Model result;
  try {
    result = rewrite(model, findings);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(arguments.model + ": ")) throw;
    rethrow_with_context(error, arguments.model);
  }
  onnx::save_model(result, arguments.output);
  for (const ir::Variable* output : result.graph->outputs()) {
    if (output->declared && output->declared->kind != ir::Fact::Kind::Unknown) continue;
    print_notice(
        fmt::format("the type of output \"{}\" is not known, and ONNX's checker "
                    "wants one. State it with the editor's add_placeholder.",
                    output->name()));
  }

  const std::array nodes{model.graph->deep_node_count(), result.graph->deep_node_count()};
  const std::array bytes{onnx::serialized_size(model), onnx::serialized_size(result)};
  if (arguments.json) {
    findings.json.update({{"nodes_before", nodes[0]},
                          {"nodes_after", nodes[1]},
                          {"bytes_before", bytes[0]},
                          {"bytes_after", bytes[1]}});
    print_json(findings.json);
    return;
  }
  const engine::Signature signature = engine::declared_signature(*result.graph);
  fmt::print("{}{}{}{}{}{}", engine::report_lines("input", signature.inputs),
             engine::report_lines("output", signature.outputs),
             engine::report_line("nodes", fmt::format("{}, from {}", nodes[1], nodes[0])),
             engine::report_line("size", fmt::format("{}, from {}", format_bytes(bytes[1]),
                                                     format_bytes(bytes[0]))),
             findings.lines, engine::report_line("saved", arguments.output));
}

/// Returns why they could not be compared, if so.
std::string check_same_results(const ir::Model& original, const ir::Model& result,
                               const Arguments& arguments, Findings& findings) {
  const tools::Verdict verdict =
      tools::verify(original, result,
                    {read_inputs(engine::declared_signature(*original.graph), arguments),
                     arguments.shapes, arguments.tolerance, arguments.threads});
  std::string samples;
  Json checked_shapes = Json::array();
  for (const Shapes& shapes : verdict.samples) {
    checked_shapes.push_back(json_of(shapes));
    samples += (samples.empty() ? "" : " and ") + engine::format_shapes(shapes);
  }
  if (!verdict.difference.empty()) {
    throw FoundDifference(fmt::format(
        "error: the new model is not like {} on {}: {}. Nothing was written. If that is only "
        "rounding, try real data with --input, or raise --tolerance.",
        arguments.model, samples, verdict.difference));
  }
  const bool is_checked = verdict.obstacle.empty();
  findings.json["error"] = is_checked ? Json(verdict.error) : Json();
  findings.json["checked_shapes"] = std::move(checked_shapes);
  findings.lines += engine::report_line(
      "checked", is_checked ? fmt::format("to {:.2g} on {}", verdict.error, samples) : "no");
  return verdict.obstacle;
}

ir::Model as_fixed(const ir::Model& model, const Arguments& arguments) {
  ir::Model fixed = tools::with_shapes(model, arguments.fixed_shapes);
  tools::unlist_initializers(fixed);
  const auto has_default = [](const ir::Variable* input) { return input->initializer != nullptr; };
  if (arguments.fixes_defaults) std::erase_if(fixed.graph->inputs, has_default);
  if (const auto count = std::ranges::count_if(fixed.graph->inputs, has_default)) {
    print_notice(
        fmt::format("{} of the inputs can be fed in place of a default, and so "
                    "cannot be folded. If they are weights, use --fix-defaults.",
                    count));
  }
  tools::list_initializers(fixed);
  return fixed;
}

/// Names may hold commas, so the model's own decide where to split.
std::vector<std::string> tensor_names(const ir::Graph& graph,
                                      const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (std::string rest : lists) {
    for (size_t comma = 0;
         graph.find(rest) == nullptr && (comma = rest.find(',')) != std::string::npos;) {
      names.push_back(rest.substr(0, comma));
      rest.erase(0, comma + 1);
    }
    names.push_back(rest);
  }
  return names;
}

}  // namespace

void convert_command(const Arguments& arguments) {
  rewrite_and_save(arguments, [&](const ir::Model& model, Findings& findings) {
    Progress progress;
    const BuildOptions options =
        options_with_samples({model, arguments.model}, arguments, progress.callbacks());
    if (options.precision != "int8") return model;
    const auto [result, decisions] = tools::quantized(engine::Source(arguments.model), options);
    findings.lines = engine::precision_lines(decisions.measurement, decisions.fp32_layers()) +
                     quantization_lines(decisions);
    findings.json["measurement"] = json_of(decisions.measurement);
    findings.json["wide_layers"] = json_of(decisions.fp32_layers());
    findings.json["int8_layers"] = quantization_json(decisions);
    return result;
  });
}

void simplify_command(const Arguments& arguments) {
  rewrite_and_save(arguments, [&](const ir::Model& model, Findings& findings) {
    const ir::Model fixed = as_fixed(model, arguments);
    ir::Model result = tools::simplified(fixed);
    const std::string obstacle = check_same_results(fixed, result, arguments, findings);
    if (!obstacle.empty()) {
      print_notice(
          fmt::format("the result could not be checked against {}: {}", arguments.model, obstacle));
    }
    return result;
  });
}

void extract_command(const Arguments& arguments) {
  if (arguments.first_tensors.empty() && arguments.last_tensors.empty()) {
    throw UsageError("name the tensors to cut at, with --inputs, --outputs or both");
  }
  rewrite_and_save(arguments, [&](const ir::Model& model, Findings& /*findings*/) {
    return tools::extract(model, tensor_names(*model.graph, arguments.first_tensors),
                          tensor_names(*model.graph, arguments.last_tensors));
  });
}

void pad_command(const Arguments& arguments) {
  rewrite_and_save(arguments, [&](const ir::Model& model, Findings& findings) {
    const ir::Model fixed = as_fixed(model, arguments);
    const tools::Padded padded = tools::padded(fixed, arguments.multiple);
    std::string sizes;
    findings.json["tokens"] = Json::array();
    for (const auto& [before, after] : padded.sizes) {
      sizes += fmt::format("{}{} padded to {}", sizes.empty() ? "" : ", ", before, after);
      findings.json["tokens"].push_back({{"before", before}, {"after", after}});
    }
    findings.json["attention_layers"] = padded.attention_layers;
    findings.lines +=
        engine::report_line("tokens", fmt::format("{}, in {} layers of attention",
                                                  sizes.empty() ? "a multiple already" : sizes,
                                                  padded.attention_layers));
    const std::string obstacle = check_same_results(fixed, padded.model, arguments, findings);
    require(obstacle.empty(), "the result cannot be checked, so nothing was written: {}", obstacle);
    return padded.model;
  });
}

}  // namespace ferrule::cli
