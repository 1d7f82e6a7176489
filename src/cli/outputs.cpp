#include "cli/outputs.h"

#include <filesystem>

#include "base/check.h"
#include "formats/onnx/external_data.h"
#include "formats/onnx/reader.h"

namespace ferrule::cli {
namespace {

/// None for anything but an ONNX file that can be read.
std::vector<std::string> weight_files_of(const std::string& model) {
  std::vector<std::string> paths;
  onnx::ExternalFiles files(model);
  const auto resolve = [&](const onnx::Location& location) {
    paths.push_back(folder_of(model) + "/" + location.file);
    return files.find(location);
  };
  try {
    // What is read from a pipe would be gone.
    if (std::filesystem::is_regular_file(model))
      onnx::read_model(map_file(model), {.resolve = resolve});
  } catch (const std::runtime_error&) {
    return paths;  // The command will say what is wrong.
  }
  return paths;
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
  for (const std::string& model : {arguments.model, arguments.other}) {
    if (!may_replace_model) check(model, "the model itself");
    for (const std::string& weights : weight_files_of(model)) check(weights, "the model's weights");
  }
  if (const auto labels = arguments.settings.find("labels"); labels != arguments.settings.end()) {
    check(labels->second, "the labels");
  }
  for (const std::string& input : arguments.inputs) {
    check(input, "an input");
    for (size_t at = input.find('='); at != std::string::npos; at = input.find('=', at + 1)) {
      check(input.substr(at + 1), "an input");
    }
  }
}

}  // namespace ferrule::cli
