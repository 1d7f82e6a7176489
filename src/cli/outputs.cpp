#include "cli/outputs.h"

#include <algorithm>

#include "base/os/folders.h"
#include "ferrule/stream.h"

namespace ferrule::cli {

FilesRead files_read(const Arguments& arguments) {
  const auto labels = arguments.settings.find("labels");
  return {.models = {arguments.model, arguments.other},
          .inputs = arguments.inputs,
          .samples = arguments.calibration,
          .labels = labels == arguments.settings.end() ? "" : labels->second};
}

void refuse_to_overwrite(const std::string& output, const Arguments& arguments) {
  ferrule::refuse_to_overwrite(output, files_read(arguments));
}

void check_outputs(const Arguments& arguments, Output type) {
  const auto check = [&](const std::string& path, Output its_type) {
    refuse_other_type(path, its_type, files_read(arguments));
  };
  check(arguments.output, type);
  check(arguments.html, Output::Text);
  check(arguments.trace, Output::Text);
  if (!stream::is_standard_output(arguments.detect.jsonl)) {
    check(arguments.detect.jsonl, Output::Text);
  }
  // If --annotate names a source, leave the error to the pipeline. This check would advise the user
  // to remove the file.
  const auto is_annotation = [&](const std::string& source) {
    return os::is_same_file(source_address(source), arguments.detect.annotate);
  };
  if (std::ranges::none_of(arguments.sources, is_annotation))
    check(arguments.detect.annotate, Output::Annotation);
}

}  // namespace ferrule::cli
