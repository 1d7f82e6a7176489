#include "cli/outputs.h"

#include <filesystem>

#include "base/check.h"
#include "engine/source.h"
#include "formats/onnx/external_data.h"
#include "formats/paddlejs/reader.h"

namespace ferrule::cli {
namespace {

/// What a model is read from, as far as it can be read.
struct Parts {
  std::vector<std::string> weights;
  bool is_json = false;
};

Parts parts_of(const std::string& model) {
  Parts parts;
  const onnx::ExternalFiles files(model);
  const auto find_file = [&](const std::string& name) {
    parts.weights.push_back(folder_of(model) + "/" + name);
    return files.try_open(name);
  };
  try {
    // What is read from a pipe would be gone.
    if (!std::filesystem::is_regular_file(model)) return parts;
    parts.is_json = paddlejs::is_json(map_file(model).span);
    const engine::Source source(model, {.find_file = find_file});
  } catch (const std::runtime_error&) {
    return parts;  // The command will say what is wrong.
  }
  return parts;
}

}  // namespace

void refuse_to_overwrite(const std::string& output, const Arguments& arguments,
                         bool may_replace_model) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(output, ignored)) return;
  const auto check = [&](const std::string& read, std::string_view what) {
    if (!std::filesystem::equivalent(output, read, ignored)) return;
    throw UsageError(fmt::format("writing {} would replace {}. Choose another path", output, what));
  };
  for (const std::string& path : {arguments.model, arguments.other}) {
    const std::string model = engine::model_file(path);
    const Parts parts = parts_of(model);
    if (!may_replace_model || parts.is_json) check(model, "the model itself");
    for (const std::string& weights : parts.weights) check(weights, "the model's weights");
  }
  if (const auto labels = arguments.settings.find("labels"); labels != arguments.settings.end()) {
    check(labels->second, "the labels");
  }
  for (const std::string& samples : arguments.calibration) check(samples, "the samples");
  for (const std::string& input : arguments.inputs) {
    check(input, "an input");
    for (size_t at = input.find('='); at != std::string::npos; at = input.find('=', at + 1)) {
      check(input.substr(at + 1), "an input");
    }
  }
}

}  // namespace ferrule::cli
