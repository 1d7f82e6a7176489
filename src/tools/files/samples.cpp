// Calibration samples from files.
#include <algorithm>

#include "base/os/folders.h"
#include "engine/access.h"
#include "engine/build/batched_samples.h"
#include "engine/open.h"
#include "ferrule/stream.h"
#include "pipeline/sources/addresses.h"
#include "tools/files/inputs.h"
#include "tools/files/outputs.h"

namespace ferrule {
namespace {

/// A file itself, or the samples in a folder in the order of their names.
std::vector<std::string> sample_files(const std::string& path) {
  std::error_code error;
  if (!os::is_folder(path)) return {path};
  std::vector<std::string> files;
  for (const std::string& name : os::names_in(path, error)) {
    const std::string file = os::joined_path(path, name);
    const std::string extension = stream::extension_of(file);
    if (!name.starts_with('.') &&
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

}  // namespace

std::vector<std::string> list_samples(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths)
    std::ranges::move(sample_files(path), std::back_inserter(files));
  return files;
}

BuildOptions tools::with_samples(const engine::Source& source, BuildOptions options,
                                 const SampleFiles& samples) {
  const std::vector<std::string> files = list_samples(samples.paths);
  if (files.empty()) return options;
  BuildOptions defaults = options;
  defaults.precision.clear();
  defaults.device.clear();
  defaults.calibrate.clear();
  defaults.tune = 0;
  defaults.max_error.reset();
  defaults.workspace.reset();
  // The build itself will give the same notices.
  defaults.callbacks.notice = [](const std::string&) {};
  ThreadPool alone(1);
  const Engine engine = engine::build_from({source.model(alone), source.name()}, defaults);
  const engine::Signature& signature = EngineAccess::core(engine).signature();

  std::vector<Values> entries;
  std::optional<Preprocessor> preprocessor;
  for (const std::string& file : files) {
    if (options.callbacks.progress)
      options.callbacks.progress("reading samples", entries.size(), files.size());
    if (is_picture(file)) {
      if (!preprocessor) preprocessor.emplace(engine, samples.preprocessing);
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
  std::ranges::move(entries, std::back_inserter(options.calibrate));
  return options;
}

Engine build_to_file(const std::string& model, const std::string& output,
                     const BuildOptions& options, const SampleFiles& samples) {
  Engine engine = [&] {
    engine::Source source(model, {}, options.memory_map);
    tools::guard_output(output, OutputType::Engine,
                        {.models = {model},
                         .samples = samples.paths,
                         .may_replace_model = source.engine_file() != nullptr});
    const BuildOptions calibrated = tools::with_samples(source, options, samples);
    return engine::build_from(std::move(source), calibrated);
  }();
  engine.save(output);
  return engine;
}

}  // namespace ferrule
