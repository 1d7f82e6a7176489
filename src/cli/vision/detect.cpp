// `ferrule detect` and `ferrule stream`.
#include "base/check.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/vision/settings.h"
#include "cli/vision/watch.h"
#include "ferrule/stream.h"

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

  WatchedPipeline watched;
  stream::add_detector(watched.pipeline(), arguments.model, arguments.sources, options,
                       {.threads = arguments.threads,
                        .device = arguments.device,
                        .callbacks = Progress().callbacks()});
  watched.run(arguments.json, stream::is_standard_output(options.jsonl));
}

void stream_command(const Arguments& arguments) {
  WatchedPipeline watched;
  // The temporary Progress lasts for the call, and then erases its line.
  const stream::LoadedPipeline loaded =
      stream::load_pipeline(watched.pipeline(), arguments.model,
                            {.threads = arguments.threads,
                             .encoding = arguments.encoding,
                             .callbacks = Progress().callbacks()});
  watched.run(arguments.json, loaded.writes_standard_output);
}

}  // namespace ferrule::cli
