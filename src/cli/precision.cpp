#include "cli/precision.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/inputs.h"
#include "cli/vision/photos.h"
#include "cli/vision/settings.h"
#include "engine/access.h"
#include "engine/build/batched_samples.h"
#include "engine/open.h"
#include "engine/text.h"
#include "ferrule/stream.h"
#include "pipeline/sources/addresses.h"

namespace ferrule::cli {
namespace {

/// A file itself, or the samples in a folder in the order of their names.
std::vector<std::string> sample_files(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string file = entry.path().string();
    const std::string extension = stream::extension_of(file);
    if (!entry.path().filename().string().starts_with('.') &&
        (extension == ".npz" || extension == ".npy" || stream::is_picture_name(file))) {
      files.push_back(file);
    }
  }
  if (error) fail(ErrorKind::File, "cannot read the folder {}: {}", path, error.message());
  require(!files.empty(), "the folder {} has no .npz, .npy, JPEG or PNG files to calibrate on",
          path);
  std::ranges::sort(files);
  return files;
}

std::vector<Values> read_samples(const engine::Source& source, const Arguments& arguments,
                                 const BuildOptions& options) {
  std::vector<std::string> files;
  for (const std::string& path : arguments.calibration) {
    std::ranges::move(sample_files(path), std::back_inserter(files));
  }
  const Recipe recipe = recipe_of(arguments);
  BuildOptions defaults = options;
  defaults.precision.clear();
  defaults.device.clear();
  defaults.tune = 0;
  defaults.max_error.reset();
  defaults.workspace.reset();
  defaults.callbacks.notice = [](const std::string&) {
  };  // The build itself will give the same notices.
  ThreadPool alone(1);
  const Engine engine = engine::build_from({source.model(alone), source.name()}, defaults);
  const engine::Signature& signature = EngineAccess::core(engine).signature();

  std::vector<Values> entries;
  std::optional<Preprocessor> preprocessor;
  for (const std::string& file : files) {
    options.callbacks.progress("reading samples", entries.size(), files.size());
    if (is_picture(file)) {
      if (!preprocessor) preprocessor.emplace(engine, recipe.preprocessing);
      entries.push_back(
          {{signature.inputs[0].name, preprocessor->run(stream::read_any_picture(file))}});
    } else {
      entries.push_back(read_arrays(signature, file));
    }
    try {
      engine::samples_in(entries.back(), files.size() == 1, signature, options);
    } catch (const Error& error) {
      rethrow_with_context(error, file);
    }
  }
  check_preprocessing(arguments, preprocessor.has_value(), files[0]);
  return entries;
}

}  // namespace

BuildOptions options_with_samples(const engine::Source& source, const Arguments& arguments,
                                  const Callbacks& callbacks) {
  BuildOptions options = arguments.build;
  options.threads = arguments.threads;
  options.callbacks = callbacks;
  if (!arguments.calibration.empty()) {
    if (options.precision.empty() || options.precision == "fp32") {
      throw UsageError("--calibrate needs a --precision below fp32, such as int8");
    }
    options.calibrate = read_samples(source, arguments, options);
  } else if (!arguments.preset.empty() || !arguments.settings.empty()) {
    throw UsageError("the options for preprocessing need pictures, such as --calibrate photos/");
  }
  return options;
}

std::string quantization_lines(const quantization::Decisions& decisions) {
  // Many layers gain by a little smoothing; only a scale of 32 or more is worth naming.
  const auto is_outlier = [](int exponent) { return exponent >= 20; };
  size_t fixed = 0;
  size_t dynamic = 0;
  std::string rescaled;
  for (const quantization::LayerDecision& layer : decisions.layers) {
    if (layer.is_fp32()) continue;
    ++(layer.input_params ? fixed : dynamic);
    if (std::ranges::any_of(layer.smoothing, is_outlier)) {
      rescaled += (rescaled.empty() ? "" : ", ") + layer.name;
    }
  }
  return engine::report_line("int8 layers", fmt::format("{} static, {} dynamic", fixed, dynamic)) +
         (rescaled.empty() ? "" : engine::report_line("rescaled", "(outliers) " + rescaled));
}

Json quantization_json(const quantization::Decisions& decisions) {
  Json list = Json::array();
  for (const quantization::LayerDecision& layer : decisions.layers) {
    if (layer.is_fp32()) continue;
    Json& entry = list.emplace_back();
    entry["name"] = layer.name;
    entry["scale"] = layer.input_params ? Json(layer.input_params->scale) : Json();
    entry["zero_point"] = layer.input_params ? Json(layer.input_params->zero_point) : Json();
    entry["rescaled"] = !layer.smoothing.empty();
  }
  return list;
}

}  // namespace ferrule::cli
