#include "base/check.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/vision/cores.h"
#include "cli/vision/settings.h"
#include "cli/vision/watch.h"
#include "pipeline/sources/addresses.h"

namespace ferrule::cli {

void detect_command(const Arguments& arguments) {
  stream::DetectOptions options = arguments.detect;
  options.recipe = recipe_of(arguments);
  if (options.recipe.decoding.decoder.empty()) {
    throw UsageError(
        "say what kind of detector the model is: --preset yolox, yolov5, yolov8, yolo11, yolov10 "
        "or ultraface, or else --decoder");
  }
  const std::string shown = stream::public_name(arguments.model);
  if (stream::is_address(arguments.model) || shown != arguments.model) {
    throw UsageError(fmt::format(
        "there is no file {}: the model must be a file, and come before the sources", shown));
  }
  refuse_to_overwrite(options.jsonl, arguments);
  if (options.jsonl.empty()) options.jsonl = "-";

  const CorePlan plan(arguments.sources, arguments.threads);
  Arguments for_engine = arguments;
  for_engine.threads = plan.engine_threads;
  const Engine engine = open_engine(engine::Source(arguments.model), for_engine);
  options.inference.workers = plan.workers(engine);
  options.sources.threads = plan.decoding_threads;

  WatchedPipeline watched;
  stream::add_detector(watched.pipeline(), engine, arguments.sources, options);
  watched.start();
  watched.finish(arguments.json, stream::is_standard_output(options.jsonl));
}

}  // namespace ferrule::cli
