// ferrule::dump and ferrule::compare: opening the files, and choosing the inputs.
#include <algorithm>

#include "base/convert.h"
#include "base/os/folders.h"
#include "engine/access.h"
#include "ferrule/inspect.h"
#include "pipeline/sources/addresses.h"
#include "tools/compare/compare.h"
#include "tools/files/inputs.h"
#include "tools/files/outputs.h"
#include "tools/models.h"

namespace ferrule {
namespace {

/// A run, and the limits on its inputs.
struct Subject {
  std::unique_ptr<tools::Run> run;
  engine::Signature signature;
  BuildOptions options;
};

/// A model runs on the reference kernels, unless `builds` is set.
Subject open_subject(const std::string& path, const ToolOptions& options, bool builds) {
  engine::Source source(path);
  if (source.engine_file() == nullptr && !builds) {
    auto run = std::make_unique<tools::ReferenceRun>(tools::model_in(source), path);
    run->cancel = options.cancel;
    const engine::Signature signature = run->signature();
    return {std::move(run), signature};
  }
  const Engine engine = tools::open_engine(std::move(source), options);
  const engine::Core& core = EngineAccess::core(engine);
  auto run = std::make_unique<tools::EngineRun>(engine);
  run->cancel = options.cancel;
  return {std::move(run), core.signature(), core.options()};
}

/// The given inputs, and the others from the dump, or random if there is none.
Values inputs_for(const Subject& subject, const ToolOptions& options,
                  const tools::Dump* dump = nullptr) {
  Values values = tools::given_inputs(subject.signature, options);
  for (const auto* list : {&subject.signature.inputs, &subject.signature.inputs_with_defaults}) {
    for (const auto& [name, type] : *list) {
      if (dump == nullptr || values.contains(name)) continue;
      const Value value = dump->find(name);
      if (!value.is_tensor()) {
        require(list != &subject.signature.inputs || type.optional,
                "the dump lacks the input \"{}\". Give it with --input", name);
        continue;
      }
      // NumPy lacks types such as bfloat16, so an .npy file stores them in a larger type.
      const bool was_converted = type.element_type >= DataType::BFloat16;
      values[name] = was_converted ? converted(value.tensor(), type.element_type) : value.tensor();
    }
  }
  if (dump == nullptr)
    tools::fill_inputs(subject.signature, subject.options, subject.run->name(), options.shapes,
                       values);
  return values;
}

/// Copies fixed sizes, so that random inputs suit both models.
void take_fixed_sizes(const engine::Signature& from, engine::Signature& to) {
  for (ValueInfo& input : to.inputs) {
    const auto other = std::ranges::find(from.inputs, input.name, &ValueInfo::name);
    if (other == from.inputs.end() || !other->type.shape) continue;
    auto& axes = input.type.shape;
    if (!axes) axes = other->type.shape;
    for (size_t i = 0; axes->size() == other->type.shape->size() && i < axes->size(); ++i) {
      if (!(*axes)[i].size) (*axes)[i].size = (*other->type.shape)[i].size;
    }
  }
}

bool all_are_random(const ToolOptions& options) {
  return options.inputs.empty() && options.input_files.empty();
}

ComparedNode compared_node(const ir::Node* node) {
  if (node == nullptr) return {.description = "no node"};
  return {node->name, node->op_type, node->describe()};
}

std::string arrays_beside(const std::string& model) {
  return os::parse_path(model).replace_extension(".npz").string();
}

/// Also saves the suspects, if there are any and `output` is not empty.
Comparison conclude(const tools::Comparison& found, const std::string& output) {
  Comparison result{.unmatched_outputs = found.unmatched()};
  for (const auto& [tensor, type, difference, diverges] : found.rows()) {
    result.tensors.push_back({tensor->name(), type, compared_node(tensor->producer()),
                              tensor->is_output(), difference.absolute, difference.relative,
                              difference.reason, diverges});
  }
  const tools::Comparison::Row* first = found.first_to_diverge();
  if (first == nullptr) return result;
  result.first = first - found.rows().data();
  result.difference = first->difference.text();
  for (const ir::Node* node : found.suspects()) result.suspects.push_back(compared_node(node));
  result.clues = found.clues();
  try {
    if (!output.empty()) found.save_suspects(output, arrays_beside(output));
  } catch (const Error& error) {
    result.save_error = error;  // The comparison may have taken long, and is still of use.
  }
  return result;
}

}  // namespace

DumpSize dump(const std::string& model, const std::string& folder, const ToolOptions& options) {
  stream::refuse_address(folder);
  refuse_other_type(folder + "/index.json", OutputType::Text);
  const Subject subject = open_subject(model, options, !options.device.empty());
  const Values inputs = inputs_for(subject, options);
  DumpSize size;
  tools::run_with_advice(inputs, all_are_random(options),
                         [&] { size = tools::dump(*subject.run, inputs, folder); });
  return size;
}

Comparison compare(const std::string& model, const std::string& other,
                   const CompareOptions& comparing, const ToolOptions& options) {
  const std::string& output = comparing.output;
  if (!output.empty()) {
    if (arrays_beside(output) == output)
      throw PathError("-o names an ONNX file; the .npz goes beside it");
    const FilesRead read{.models = {model, other}, .inputs = options.input_files};
    tools::guard_output(output, OutputType::Onnx, read);
    tools::guard_output(arrays_beside(output), OutputType::Arrays, read);
  }
  const tools::CompareOptions limits{options.tolerance, comparing.outputs_only};
  std::string first = model;
  std::string second = other;
  if (tools::Dump::is_at(second)) std::swap(first, second);
  if (second.empty() ? tools::Dump::is_at(first) : tools::Dump::is_at(second)) {
    throw PathError("a dump is compared with a model or an engine");
  }
  Subject actual = open_subject(second.empty() ? first : second, options,
                                second.empty() || !options.device.empty());
  if (tools::Dump::is_at(first)) {
    const tools::Dump dump(first);
    return conclude({dump, *actual.run, inputs_for(actual, options, &dump), limits}, output);
  }
  ToolOptions for_first = options;
  for_first.device.clear();
  const std::unique_ptr<tools::Run> expected =
      second.empty() ? std::make_unique<tools::ReferenceRun>(actual.run->model(), first)
                     : open_subject(first, for_first, /*builds=*/false).run;
  expected->cancel = options.cancel;
  take_fixed_sizes(expected->signature(), actual.signature);
  const Values inputs = inputs_for(actual, options);
  std::optional<tools::Comparison> comparison;
  tools::run_with_advice(inputs, all_are_random(options),
                         [&] { comparison.emplace(*expected, *actual.run, inputs, limits); });
  return conclude(comparison.value(), output);
}

}  // namespace ferrule
