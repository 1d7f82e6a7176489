#include "tools/files/inputs.h"

#include <algorithm>

#include "base/os/file.h"
#include "base/read_only_file.h"
#include "engine/access.h"
#include "engine/open.h"
#include "engine/run/checks.h"
#include "engine/text.h"
#include "ferrule/stream.h"
#include "formats/npy/npy.h"
#include "formats/onnx/values.h"
#include "pipeline/sources/addresses.h"
#include "vision/preprocess/device_memory.h"

namespace ferrule::tools {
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

std::string_view stem_of(std::string_view path) {
  path = file_name_of(path);
  return path.substr(0, path.rfind('.'));
}

/// The named values in a file; a name is empty where the format has none.
std::vector<onnx::NamedValue> read_input_file(const InputSource& file, const Signature& signature) {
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
    // Protobuf has no magic number, so only the file's extension can identify it.
    require(file.path.ends_with(".pb"),
            "it is not a NumPy .npy or .npz file, nor named as a .pb. Only `ferrule run` takes a "
            "JPEG or PNG picture, or a table saved as .csv");
    return {onnx::read_value(
        bytes.span, input != nullptr ? engine::shapeless_fact_of(input->type) : ir::Fact())};
  } catch (const Error& error) {
    rethrow_with_context(error, file.path);
  }
}

void add_input_file(const InputSource& file, const Signature& signature, Values& values) {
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

InputSource split_input_argument(const Signature& signature, const std::string& argument) {
  const size_t first = argument.find('=');
  for (size_t at = first; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (const ValueInfo* input = input_named(signature, argument.substr(0, at))) {
      return {input, argument.substr(at + 1)};
    }
  }
  // An "=" after a URL's scheme belongs to the URL. The text before it may hold credentials, so it
  // must not be quoted as an input's name.
  if (first < argument.find(":/") && !os::status_of(argument)) {
    engine::find_input(signature, argument.substr(0, first));  // Throws, with a suggestion.
  }
  return {nullptr, argument};
}

const std::string& name_for_lone_value(const InputSource& file, const std::string& own_name,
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

void run_with_advice(const Values& inputs, bool some_are_random, FunctionRef<void()> run) {
  try {
    run();
  } catch (const Error& error) {
    if (!some_are_random || error.kind() == ErrorKind::Cancelled) throw;
    fail(error.kind(), "{}\nThe inputs were random, as {}. Choose others with --shapes or --input.",
         error.what(), engine::format_shapes(shapes_of(inputs)));
  }
}

Values given_inputs(const Signature& signature, const ToolOptions& options) {
  Values values = options.inputs;
  for (const auto& [name, value] : values) engine::find_input(signature, name);
  for (const std::string& argument : options.input_files) {
    add_input_file(split_input_argument(signature, argument), signature, values);
  }
  return values;
}

bool fill_inputs(const Signature& signature, const BuildOptions& options, const std::string& name,
                 const Shapes& shapes, Values& values) {
  Shapes given = shapes_of(values);
  for (const auto& [input, shape] : given) {
    engine::check_input(*input_named(signature, input), values[input], options, name);
    require(!shapes.contains(input), "input \"{}\" has both a file and --shapes", input);
  }
  const size_t given_count = values.size();
  given.insert(shapes.begin(), shapes.end());
  for (const auto& [input, shape] : choose_shapes(signature, given, options.opt_shapes)) {
    if (!values.contains(input))
      values[input] = random_value(*input_named(signature, input), shape);
  }
  return values.size() > given_count;
}

bool fill_inputs(const engine::Core& core, const Shapes& shapes, Values& values) {
  return fill_inputs(core.signature(), core.options(), core.source().name(), shapes, values);
}

Engine open_engine(engine::Source source, const ToolOptions& options) {
  Engine opened = engine::load_from(
      std::move(source),
      {.threads = options.threads, .device = options.device, .callbacks = options.callbacks});
  if (options.callbacks.progress) options.callbacks.progress("", 0, 0);
  return opened;
}

}  // namespace ferrule::tools

namespace ferrule {

std::string to_string(const Shapes& shapes) { return engine::format_shapes(shapes); }

InputFile parse_input_file(const Engine& engine, const std::string& argument) {
  const auto [input, path] =
      tools::split_input_argument(EngineAccess::core(engine).signature(), argument);
  return {input == nullptr ? "" : input->name, path};
}

Values read_inputs(const Engine& engine, const std::vector<std::string>& files) {
  return tools::given_inputs(EngineAccess::core(engine).signature(), {.input_files = files});
}

bool is_picture(const std::string& path) {
  return stream::kind_of(path) == stream::SourceKind::Picture || stream::is_picture_name(path);
}

Values read_picture_inputs(const Engine& engine, const std::vector<std::string>& files,
                           const Preprocessing& preprocessing) {
  const engine::Signature& signature = EngineAccess::core(engine).signature();
  Values values;
  for (const std::string& argument : files) {
    const tools::InputSource file = tools::split_input_argument(signature, argument);
    const std::string name = tools::name_for_lone_value(file, "", signature);
    const Tensor input =
        Preprocessor(engine, preprocessing, name).run(stream::read_any_picture(file.path));
    require(values.emplace(name, vision::DeviceMemory(engine).on_host(input)).second,
            "input \"{}\" is given twice", name);
  }
  return values;
}

std::string source_address(const std::string& source) {
  return stream::split_source(source).address;
}

Values make_inputs(const Engine& engine, const ToolOptions& options) {
  const engine::Core& core = EngineAccess::core(engine);
  Values inputs = tools::given_inputs(core.signature(), options);
  tools::fill_inputs(core, options.shapes, inputs);
  return inputs;
}

Values run_with_random_inputs(const Engine& engine, const ToolOptions& options) {
  const engine::Core& core = EngineAccess::core(engine);
  Values inputs = tools::given_inputs(core.signature(), options);
  const bool some_are_random = tools::fill_inputs(core, options.shapes, inputs);
  Values outputs;
  tools::run_with_advice(inputs, some_are_random,
                         [&] { outputs = engine.run(inputs, {options.cancel}); });
  return outputs;
}

}  // namespace ferrule
