// The public functions that rewrite a model file.
#include <algorithm>

#include "base/byte_size.h"
#include "engine/text.h"
#include "ferrule/rewrite.h"
#include "formats/onnx/writer.h"
#include "tools/compare/verify.h"
#include "tools/files/inputs.h"
#include "tools/files/outputs.h"
#include "tools/inspect/int8_layers.h"
#include "tools/models.h"
#include "tools/pad/pad.h"
#include "tools/rewrite/extract.h"
#include "tools/rewrite/quantize.h"
#include "tools/rewrite/simplify.h"
#include "tools/sizes/sizes.h"
#include "tools/steps/steps.h"

namespace ferrule {
namespace {

using Rewrite = FunctionRef<ir::Model(const ir::Model&, Rewritten&)>;

Rewritten rewrite_and_save(const std::string& path, const std::string& output,
                           const ToolOptions& options, Rewrite rewrite) {
  tools::guard_output(output, OutputType::Onnx,
                      {.models = {path}, .inputs = options.input_files, .may_replace_model = true});
  const ir::Model model = tools::open_model(path);
  Rewritten found;
  ir::Model result;
  try {
    result = rewrite(model, found);
  } catch (const MismatchError&) {
    throw;
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(path + ": ")) throw;
    rethrow_with_context(error, path);
  }
  tools::check_cancelled(options.cancel);
  onnx::save_model(result, output);
  for (const ir::Variable* made : result.graph->outputs()) {
    if (made->declared && made->declared->kind != ir::Fact::Kind::Unknown) continue;
    notify(options.callbacks,
           fmt::format("the type of output \"{}\" is not known, and ONNX's checker "
                       "wants one. State it with the editor's add_placeholder.",
                       made->name()));
  }
  const engine::Signature signature = engine::declared_signature(*result.graph);
  found.inputs = signature.inputs;
  found.outputs = signature.outputs;
  found.nodes_before = model.graph->deep_node_count();
  found.nodes_after = result.graph->deep_node_count();
  found.bytes_before = onnx::serialized_size(model);
  found.bytes_after = onnx::serialized_size(result);
  return found;
}

std::string samples_text(const std::vector<Shapes>& samples) {
  std::string text;
  for (const Shapes& shapes : samples) text += (text.empty() ? "" : " and ") + to_string(shapes);
  return text;
}

/// Returns why the models could not be compared, or else an empty string.
std::string check_same_results(const std::string& path, const ir::Model& original,
                               const ir::Model& result, const ToolOptions& options,
                               Rewritten& found) {
  tools::check_cancelled(options.cancel);
  const tools::Verdict verdict =
      tools::verify(original, result,
                    {tools::given_inputs(engine::declared_signature(*original.graph), options),
                     options.shapes, options.tolerance, options.threads});
  if (!verdict.difference.empty()) {
    throw MismatchError(
        fmt::format("the new model is not like {} on {}: {}. Nothing was written. If that is only "
                    "rounding, try real data with --input, or raise --tolerance.",
                    path, samples_text(verdict.samples), verdict.difference));
  }
  found.checked_shapes = verdict.samples;
  if (verdict.obstacle.empty()) found.error = verdict.error;
  return verdict.obstacle;
}

ir::Model as_fixed(const ir::Model& model, const FixOptions& fix, const Callbacks& callbacks) {
  ir::Model fixed = tools::with_shapes(model, fix.shapes);
  tools::unlist_initializers(fixed);
  const auto has_default = [](const ir::Variable* input) { return input->initializer != nullptr; };
  if (fix.defaults) std::erase_if(fixed.graph->inputs, has_default);
  if (const auto count = std::ranges::count_if(fixed.graph->inputs, has_default)) {
    notify(callbacks, fmt::format("{} of the inputs can be fed in place of a default, and so "
                                  "cannot be folded. If they are weights, use --fix-defaults.",
                                  count));
  }
  tools::list_initializers(fixed);
  return fixed;
}

/// Splits lists of tensor names at commas. A name may hold commas, so text that names one of the
/// model's tensors is not split.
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

std::string to_string(const Rewritten& rewritten) {
  using engine::report_line;
  std::string text =
      engine::report_lines("input", rewritten.inputs) +
      engine::report_lines("output", rewritten.outputs) +
      report_line("nodes",
                  fmt::format("{}, from {}", rewritten.nodes_after, rewritten.nodes_before)) +
      report_line("size", fmt::format("{}, from {}", format_bytes(rewritten.bytes_after),
                                      format_bytes(rewritten.bytes_before)));
  if (rewritten.attention_layers) {
    std::string sizes;
    for (const auto& [before, after] : rewritten.tokens)
      sizes += fmt::format("{}{} padded to {}", sizes.empty() ? "" : ", ", before, after);
    text += report_line("tokens", fmt::format("{}, in {} layers of attention",
                                              sizes.empty() ? "a multiple already" : sizes,
                                              *rewritten.attention_layers));
  }
  if (rewritten.checked_shapes) {
    text += report_line("checked", rewritten.error
                                       ? fmt::format("to {:.2g} on {}", *rewritten.error,
                                                     samples_text(*rewritten.checked_shapes))
                                       : "no");
  }
  if (rewritten.int8_layers) {
    text += engine::precision_lines(rewritten.measurement, rewritten.wide_layers) +
            to_string(*rewritten.int8_layers);
  }
  return text;
}

Rewritten convert(const std::string& model, const std::string& output, const ToolOptions& options) {
  return rewrite_and_save(model, output, options,
                          [](const ir::Model& read, Rewritten& /*found*/) { return read; });
}

Rewritten simplify(const std::string& model, const std::string& output, const FixOptions& fix,
                   const ToolOptions& options) {
  return rewrite_and_save(model, output, options, [&](const ir::Model& read, Rewritten& found) {
    const ir::Model fixed = as_fixed(read, fix, options.callbacks);
    ir::Model result = tools::simplified(fixed);
    const std::string obstacle = check_same_results(model, fixed, result, options, found);
    if (!obstacle.empty()) {
      notify(options.callbacks,
             fmt::format("the result could not be checked against {}: {}", model, obstacle));
    }
    return result;
  });
}

Rewritten extract(const std::string& model, const std::string& output,
                  const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                  const ToolOptions& options) {
  return rewrite_and_save(model, output, options, [&](const ir::Model& read, Rewritten& /*found*/) {
    return tools::extract(read, tensor_names(*read.graph, inputs),
                          tensor_names(*read.graph, outputs));
  });
}

Rewritten pad(const std::string& model, const std::string& output, int64_t multiple,
              const FixOptions& fix, const ToolOptions& options) {
  require(multiple >= 1 && multiple <= 4096, "the multiple is {}, but must be from 1 to 4096",
          multiple);
  return rewrite_and_save(model, output, options, [&](const ir::Model& read, Rewritten& found) {
    const ir::Model fixed = as_fixed(read, fix, options.callbacks);
    const tools::Padded padded = tools::padded(fixed, multiple);
    found.tokens = padded.sizes;
    found.attention_layers = padded.attention_layers;
    const std::string obstacle = check_same_results(model, fixed, padded.model, options, found);
    require(obstacle.empty(), "the result cannot be checked, so nothing was written: {}", obstacle);
    return padded.model;
  });
}

Rewritten export_qdq(const std::string& model, const std::string& output, BuildOptions options,
                     const SampleFiles& samples) {
  refuse_to_overwrite(output, {.samples = samples.paths});
  options.precision = "int8";
  return rewrite_and_save(
      model, output, {.callbacks = options.callbacks},
      [&](const ir::Model& read, Rewritten& found) {
        const BuildOptions calibrated = tools::with_samples({read, model}, options, samples);
        const auto [result, decisions] = tools::quantized(engine::Source(model), calibrated);
        found.int8_layers = tools::int8_layers_of(decisions);
        found.measurement = decisions.measurement;
        found.wide_layers = decisions.fp32_layers();
        return result;
      });
}

}  // namespace ferrule
