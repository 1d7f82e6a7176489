#include "cli/inputs.h"

#include <algorithm>

#include "base/os/file.h"
#include "base/read_only_file.h"
#include "engine/run/checks.h"
#include "engine/text.h"
#include "formats/npy/npy.h"
#include "formats/onnx/values.h"

namespace ferrule::cli {
namespace {

using engine::Signature;

const ValueInfo* input_named(const Signature& signature, std::string_view name) {
  for (const auto* list : {&signature.inputs, &signature.inputs_with_defaults}) {
    for (const ValueInfo& input : *list) {
      if (input.name == name) return &input;
    }
  }
  return nullptr;
}

bool is_table(const std::string& path) {
  const std::string name = lower_case(path);
  return name == "-" || name.ends_with(".csv") || name.ends_with(".tsv") || name.ends_with(".txt");
}

std::string_view stem_of(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.substr(0, path.rfind('.'));
}

/// The named values in a file; a name is empty where the format has none.
std::vector<onnx::NamedValue> read_input_file(const InputFile& file, const Signature& signature) {
  const Bytes bytes = read_file(file.path);
  const ValueInfo* input =
      file.input == nullptr && signature.inputs.size() == 1 ? signature.inputs.data() : file.input;
  try {
    if (npy::is_npy(bytes.span)) return {{"", npy::read_npy(bytes.span)}};
    if (npy::is_npz(bytes.span)) {
      std::vector<onnx::NamedValue> values;
      for (auto& [name, array] : npy::read_npz(bytes.span)) values.push_back({name, array});
      return values;
    }
    // Any bytes might pass for a protobuf message, so only the name can say that they are one.
    require(file.path.ends_with(".pb"),
            "it is not a NumPy .npy or .npz file, nor named as a .pb. Only `ferrule run` takes a "
            "JPEG or PNG picture, or a table saved as .csv");
    return {onnx::read_value(
        bytes.span, input != nullptr ? engine::shapeless_fact_of(input->type) : ir::Fact())};
  } catch (const Error& error) {
    rethrow_with_context(error, file.path);
  }
}

void add_input_file(const InputFile& file, const Signature& signature, Values& values) {
  std::vector<onnx::NamedValue> found = read_input_file(file, signature);
  if (found.size() == 1) {
    found[0].name = name_for_lone_value(file, found[0].name, signature);
  } else if (file.input != nullptr) {
    std::erase_if(found, [&](const auto& value) { return value.name != file.input->name; });
    require(!found.empty(), "{} has no array named \"{}\"", file.path, file.input->name);
  }
  for (const auto& [name, value] : found) {
    engine::find_input(signature, name);
    require(values.emplace(name, value).second, "input \"{}\" is given twice", name);
  }
}

}  // namespace

InputFile split_input_argument(const Signature& signature, const std::string& argument) {
  const size_t first = argument.find('=');
  for (size_t at = first; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (const ValueInfo* input = input_named(signature, argument.substr(0, at))) {
      return {input, argument.substr(at + 1)};
    }
  }
  // An "=" after the start of an address is its own, and what comes before it may be secret.
  if (first < argument.find(":/") && !os::status_of(argument)) {
    engine::find_input(signature, argument.substr(0, first));  // Throws, with a suggestion.
  }
  return {nullptr, argument};
}

const std::string& name_for_lone_value(const InputFile& file, const std::string& own_name,
                                       const Signature& signature) {
  for (const ValueInfo* input :
       {file.input, input_named(signature, own_name), input_named(signature, stem_of(file.path))}) {
    if (input != nullptr) return input->name;
  }
  require(!signature.inputs.empty(), "the model takes no inputs, but {} is given", file.path);
  require(signature.inputs.size() == 1,
          "the model has {} inputs, so say which {} is for, as in --input {}={}",
          signature.inputs.size(), file.path, signature.inputs[0].name, file.path);
  return signature.inputs[0].name;
}

Values read_arrays(const Signature& signature, const std::string& path) {
  const std::vector<onnx::NamedValue> found = read_input_file({nullptr, path}, signature);
  const bool is_lone = found.size() == 1 && signature.inputs.size() == 1;
  Values values;
  for (const auto& [name, value] : found) {
    require(is_lone || !name.empty(),
            "{} has one array, but the model has {} inputs. Save them together, with numpy.savez",
            path, signature.inputs.size());
    values[is_lone ? signature.inputs[0].name : name] = value;
  }
  return values;
}

std::optional<InputFile> take_table(const Signature& signature, Arguments& arguments) {
  std::optional<InputFile> table;
  std::erase_if(arguments.inputs, [&](const std::string& argument) {
    InputFile file = split_input_argument(signature, argument);
    if (!is_table(file.path)) return false;
    if (table) throw UsageError("only one input may be a table: put their columns side by side");
    table = std::move(file);
    return true;
  });
  return table;
}

void run_with_advice(const Values& inputs, bool some_are_made_up, FunctionRef<void()> run) {
  try {
    run();
  } catch (const Error& error) {
    if (!some_are_made_up) throw;
    fail(error.kind(),
         "{}\nThe inputs were made up, as {}. Choose others with --shapes or --input.",
         error.what(), engine::format_shapes(shapes_of(inputs)));
  }
}

Values read_inputs(const Signature& signature, const Arguments& arguments) {
  Values values;
  for (const std::string& argument : arguments.inputs) {
    add_input_file(split_input_argument(signature, argument), signature, values);
  }
  return values;
}

bool fill_inputs(const Signature& signature, const BuildOptions& options, const std::string& name,
                 const Arguments& arguments, Values& values) {
  Shapes given = shapes_of(values);
  for (const auto& [input, shape] : given) {
    engine::check_input(*input_named(signature, input), values[input], options, name);
    require(!arguments.shapes.contains(input), "input \"{}\" has both a file and --shapes", input);
  }
  const size_t given_count = values.size();
  given.insert(arguments.shapes.begin(), arguments.shapes.end());
  for (const auto& [input, shape] : choose_shapes(signature, given, options.opt_shapes)) {
    if (!values.contains(input))
      values[input] = random_value(*input_named(signature, input), shape);
  }
  return values.size() > given_count;
}

bool fill_inputs(const engine::Core& core, const Arguments& arguments, Values& values) {
  return fill_inputs(core.signature(), core.options(), core.source().name(), arguments, values);
}

}  // namespace ferrule::cli
