// The commands that write ONNX: convert, simplify, extract and pad.
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "cli/vision/photos.h"
#include "ferrule/rewrite.h"

namespace ferrule::cli {
namespace {

void print_rewritten(const Rewritten& found, const Arguments& arguments) {
  if (!arguments.json) {
    print_to_stdout("{}", to_string(found));
    return print_line("saved", arguments.output);
  }
  Json json;
  if (found.attention_layers) {
    json["tokens"] = Json::array();
    for (const auto& [before, after] : found.tokens)
      json["tokens"].push_back({{"before", before}, {"after", after}});
    json["attention_layers"] = *found.attention_layers;
  }
  if (found.checked_shapes) {
    json["error"] = found.error ? Json(*found.error) : Json();
    json["checked_shapes"] = Json::array();
    for (const Shapes& shapes : *found.checked_shapes)
      json["checked_shapes"].push_back(json_of(shapes));
  }
  if (found.int8_layers) {
    json["measurement"] = json_of(found.measurement);
    json["wide_layers"] = json_of(found.wide_layers);
    json["int8_layers"] = json_of(*found.int8_layers);
  }
  json["nodes_before"] = found.nodes_before;
  json["nodes_after"] = found.nodes_after;
  json["bytes_before"] = found.bytes_before;
  json["bytes_after"] = found.bytes_after;
  print_json(json);
}

}  // namespace

void convert_command(const Arguments& arguments) {
  const SampleFiles samples = sample_files(arguments);
  const Rewritten found =
      arguments.build.precision == "int8"
          ? export_qdq(arguments.model, arguments.output, build_options(arguments, Progress()),
                       samples)
          : convert(arguments.model, arguments.output, tool_options(arguments, Progress()));
  print_rewritten(found, arguments);
}

void simplify_command(const Arguments& arguments) {
  print_rewritten(simplify(arguments.model, arguments.output,
                           {arguments.fixed_shapes, arguments.fixes_defaults},
                           tool_options(arguments, Progress())),
                  arguments);
}

void extract_command(const Arguments& arguments) {
  if (arguments.first_tensors.empty() && arguments.last_tensors.empty()) {
    throw UsageError("name the tensors to cut at, with --inputs, --outputs or both");
  }
  print_rewritten(extract(arguments.model, arguments.output, arguments.first_tensors,
                          arguments.last_tensors, tool_options(arguments, Progress())),
                  arguments);
}

void pad_command(const Arguments& arguments) {
  print_rewritten(
      pad(arguments.model, arguments.output, arguments.multiple,
          {arguments.fixed_shapes, arguments.fixes_defaults}, tool_options(arguments, Progress())),
      arguments);
}

}  // namespace ferrule::cli
