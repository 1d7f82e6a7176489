#include "tools/files/outputs.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/os/folders.h"
#include "engine/access.h"
#include "engine/file/engine_file.h"
#include "engine/file/source.h"
#include "formats/npy/npy.h"
#include "formats/onnx/values.h"
#include "formats/onnx/writer.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/sources/addresses.h"
#include "tools/compare/dump.h"
#include "tools/models.h"

namespace ferrule {
namespace {

using stream::FileKind;
using stream::kind_of_file;

bool may_replace(const std::string& path, OutputType kind) {
  if (kind == OutputType::Annotation) return stream::may_replace(path, stream::OutputKind::Drawing);
  const FileKind found = kind_of_file(path);
  if (found == FileKind::None || found == FileKind::Text) return true;
  switch (kind) {
    case OutputType::Onnx:
      return found == FileKind::Onnx;
    case OutputType::Engine:
      return found == FileKind::Engine;
    case OutputType::Arrays:
      return found == FileKind::Arrays;
    case OutputType::Protobuf:
      return found == FileKind::Unknown;  // Protobuf has no magic number.
    default:
      return false;
  }
}

/// Whether the file is an uncalibrated engine of this model, and so can simply be built again.
bool is_uncalibrated_build_of(const std::string& path, const std::string& model) try {
  // Reading a model from a pipe here would consume it.
  if (kind_of_file(path) != FileKind::Engine || !os::is_regular_file(engine::model_file(model))) {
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

void refuse_to_overwrite(const std::string& output, const FilesRead& files) {
  if (!os::is_regular_file(output)) return;
  const auto check = [&](const std::string& read, std::string_view what) {
    if (!os::is_same_file(output, read)) return;
    throw PathError(fmt::format("writing {} would replace {}. Choose another path", output, what));
  };
  for (const std::string& path : files.models) {
    const std::string model = engine::model_file(path);
    const stream::ModelParts parts = stream::parts_of(model);
    if (!files.may_replace_model || parts.is_json) check(model, "the model itself");
    for (const std::string& weights : parts.weights) check(weights, "the model's weights");
  }
  check(files.labels, "the labels");
  for (const std::string& samples : files.samples) check(samples, "the samples");
  for (const std::string& input : files.inputs) {
    check(input, "an input");
    for (size_t at = input.find('='); at != std::string::npos; at = input.find('=', at + 1)) {
      check(input.substr(at + 1), "an input");
    }
  }
}

void refuse_other_type(const std::string& output, OutputType type, const FilesRead& read) {
  if (may_replace(output, type)) return;
  // If the file is also being read, refuse_to_overwrite() gives the clearer message.
  FilesRead kept = read;
  kept.may_replace_model = false;
  refuse_to_overwrite(output, kept);
  // Such an engine can be built again, and a name without an extension implies neither type.
  if (type == OutputType::Onnx && stream::extension_of(output).empty() && !read.models.empty() &&
      is_uncalibrated_build_of(output, read.models[0]))
    return;
  try {
    if (type == OutputType::Annotation)
      stream::refuse_other_kind(output, stream::OutputKind::Drawing);
  } catch (const Error& error) {
    throw PathError(error.what());
  }
  throw PathError(
      fmt::format("{} is {}, and would be written over by a file of another kind. Choose another "
                  "path for the results, or remove that file first",
                  output, describe(kind_of_file(output))));
}

void tools::guard_output(const std::string& output, OutputType type, const FilesRead& read) {
  stream::refuse_address(output);
  refuse_other_type(output, type, read);
  refuse_to_overwrite(output, read);
}

std::map<std::string, std::string> save_outputs(const Engine& engine, const Values& outputs,
                                                const std::string& folder) {
  stream::refuse_address(folder);
  std::map<std::string, std::string> paths;
  std::set<std::string> taken;
  for (const ValueInfo& output : engine.outputs()) {
    if (paths.contains(output.name)) continue;
    const bool is_tensor = outputs.at(output.name).is_tensor();
    const std::string file =
        tools::safe_file_stem(output.name, taken) + (is_tensor ? ".npy" : ".pb");
    const std::string& path = paths[output.name] = os::joined_path(folder, file);
    refuse_other_type(path, is_tensor ? OutputType::Arrays : OutputType::Protobuf);
  }
  make_folder(folder);
  for (const auto& [name, path] : paths) {
    const Value& value = outputs.at(name);
    if (value.is_tensor()) {
      npy::save_npy(value.tensor(), path);
    } else {
      const auto& type = std::ranges::find(engine.outputs(), name, &ValueInfo::name)->type;
      write_file(path,
                 bytes_of(onnx::serialize_value({name, value}, engine::shapeless_fact_of(type))));
    }
  }
  return paths;
}

}  // namespace ferrule
