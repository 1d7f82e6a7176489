#include "cli/outputs.h"

#include <algorithm>
#include <filesystem>

#include "base/check.h"
#include "engine/file/engine_file.h"
#include "engine/file/source.h"
#include "formats/onnx/writer.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/sources/addresses.h"
#include "tools/models.h"

namespace ferrule::cli {
namespace {

using stream::FileKind;
using stream::kind_of_file;

bool may_replace(const std::string& path, Output kind) {
  if (kind == Output::Annotation) return stream::may_replace(path, stream::OutputKind::Drawing);
  const FileKind found = kind_of_file(path);
  if (found == FileKind::None || found == FileKind::Text) return true;
  switch (kind) {
    case Output::Onnx:
      return found == FileKind::Onnx;
    case Output::Engine:
      return found == FileKind::Engine;
    case Output::Arrays:
      return found == FileKind::Arrays;
    case Output::Protobuf:
      return found == FileKind::Unknown;  // A value's message has no signature.
    default:
      return false;
  }
}

/// Whether the file is an engine that the model, which is another file, would give again.
bool is_plain_build_of(const std::string& path, const std::string& model) try {
  // What is read from a pipe would be gone.
  if (kind_of_file(path) != FileKind::Engine ||
      !std::filesystem::is_regular_file(engine::model_file(model))) {
    return false;
  }
  const engine::Source built(path);
  return engine::read_decisions(*built.engine_file()).is_empty() &&
         onnx::serialize_model(tools::model_in(built)) ==
             onnx::serialize_model(tools::model_in(engine::Source(model)));
} catch (const Error&) {
  return false;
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
    const stream::ModelParts parts = stream::parts_of(model);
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

void refuse_other_kind(const std::string& path, Output kind) {
  if (may_replace(path, kind)) return;
  try {
    if (kind == Output::Annotation) stream::refuse_other_kind(path, stream::OutputKind::Drawing);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  throw UsageError(
      fmt::format("{} is {}, and would be written over by a file of another kind. Choose another "
                  "path for the results, or remove that file first",
                  path, describe(kind_of_file(path))));
}

void check_outputs(const Arguments& arguments, Output kind) {
  const auto check = [&](const std::string& path, Output its_kind) {
    if (may_replace(path, its_kind)) return;
    // It has more to say about a file that the command reads.
    refuse_to_overwrite(path, arguments);
    // Nothing is lost then, and a name without an extension promises neither kind.
    if (its_kind == Output::Onnx && stream::extension_of(path).empty() &&
        is_plain_build_of(path, arguments.model)) {
      return;
    }
    refuse_other_kind(path, its_kind);
  };
  check(arguments.output, kind);
  check(arguments.html, Output::Text);
  check(arguments.trace, Output::Text);
  if (!stream::is_standard_output(arguments.detect.jsonl)) {
    check(arguments.detect.jsonl, Output::Text);
  }
  // The pipeline itself guards its sources, and does not advise removing one.
  const auto is_annotation = [&](const std::string& source) {
    std::error_code ignored;
    return std::filesystem::equivalent(stream::split_source(source).address,
                                       arguments.detect.annotate, ignored);
  };
  if (std::ranges::none_of(arguments.sources, is_annotation))
    check(arguments.detect.annotate, Output::Annotation);
}

}  // namespace ferrule::cli
