// Runs folders in the layout of ONNX's backend tests on the reference interpreter, and checks that
// symbolic shape inference agrees with their outputs.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/read_only_file.h"
#include "conformance/compare.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/values.h"
#include "formats/onnx/writer.h"
#include "ops/inference.h"
#include "ops/interpreter.h"
#include "passes/simplify/inline_functions.h"

namespace ferrule::conformance {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage = R"(usage: ferrule_conformance [OPTION...] FOLDER...
Each FOLDER is a test (model.onnx and test_data_set_*/) or holds tests.
  --only TEXT   only tests whose name contains TEXT (may be repeated)
  --skip TEXT   not those whose name contains TEXT (may be repeated)
  --rtol X      the tolerances of tests that have no data.json
  --atol X
  --rewrite     write each model and read it back before running it
  --verbose     name each test before it runs
)";

struct Settings {
  std::vector<fs::path> folders;
  std::vector<std::string> only;
  std::vector<std::string> skip;
  Tolerance tolerance;
  bool rewrite = false;
  bool verbose = false;
};

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory()) found.push_back(entry.path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

void find_tests(const fs::path& folder, std::vector<fs::path>& tests) {
  if (fs::exists(folder / "model.onnx")) {
    tests.push_back(folder.has_filename() ? folder : folder.parent_path());
    return;
  }
  for (const fs::path& inner : subfolders(folder)) find_tests(inner, tests);
}

Tolerance tolerance_of(const fs::path& test, const Tolerance& fallback) {
  if (!fs::exists(test / "data.json")) return fallback;
  const auto data = nlohmann::json::parse(as_text(read_file(test / "data.json").span));
  return {data.value("rtol", fallback.relative), data.value("atol", fallback.absolute)};
}

ir::Fact declared_type(const ir::Variable* variable) {
  return variable->declared.value_or(ir::Fact());
}

/// One value for each input; empty where its default holds. Files are matched by the name inside
/// them, or else in order with the inputs that have no default.
std::vector<Value> read_inputs(const ir::Graph& graph, const fs::path& data) {
  std::vector<ir::Variable*> required = graph.inputs;
  std::erase_if(required, [](const ir::Variable* input) { return input->initializer != nullptr; });
  std::vector<Value> values(graph.inputs.size());
  for (size_t i = 0;; ++i) {
    const fs::path file = data / fmt::format("input_{}.pb", i);
    if (!fs::exists(file)) return values;
    const ir::Variable* by_order = i < required.size() ? required[i] : nullptr;
    const auto [name, value] =
        onnx::load_value(file, by_order == nullptr ? ir::Fact() : declared_type(by_order));
    auto input = std::find(graph.inputs.begin(), graph.inputs.end(), graph.find(name));
    if (input == graph.inputs.end()) input = std::find(graph.inputs.begin(), input, by_order);
    require(input != graph.inputs.end(), "{} fits no input", file.string());
    values[input - graph.inputs.begin()] = value;
  }
}

/// How much inference is told of the inputs.
enum class Knowledge : uint8_t { Symbols, Sizes, Constants };

ir::Fact input_fact(const ir::Variable& input, const Value& given, Knowledge knowledge) {
  const bool absent = given.kind() == Value::Kind::None;
  if (absent && input.initializer) return ir::Fact::of(input.initializer);
  const ir::Fact declared = declared_type(&input);
  if (!given.is_tensor() || declared.optional) return declared.without_shapes();
  if (knowledge == Knowledge::Constants) return ir::Fact::of(ir::make_constant(given.tensor()));
  ir::Dims dims = ir::to_dims(given.tensor().shape());
  if (knowledge == Knowledge::Symbols) std::generate(dims.begin(), dims.end(), ops::fresh_symbol);
  return ir::Fact::tensor(given.tensor().type(), dims);
}

void check_inference(const ir::Graph& original, const std::vector<Value>& inputs,
                     const std::vector<Value>& outputs, const Tolerance& tolerance) {
  for (const auto& [knowledge, words] : {std::pair(Knowledge::Symbols, "symbolic sizes"),
                                         std::pair(Knowledge::Sizes, "constant sizes"),
                                         std::pair(Knowledge::Constants, "constant inputs")}) {
    const ir::GraphPtr graph = original.clone();
    for (size_t i = 0; i < inputs.size(); ++i) {
      graph->inputs[i]->fact = input_fact(*graph->inputs[i], inputs[i], knowledge);
    }
    try {
      ops::infer_graph(*graph);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const ir::Variable& output = *graph->outputs()[i];
        if (const auto untrue = contradiction(output.fact, outputs[i], tolerance)) {
          fail("says that \"{}\" is {}", output.name(), *untrue);
        }
      }
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("inference with {}", words));
    }
  }
}

/// Throws if the test fails.
void run_test(const fs::path& test, const Settings& settings) {
  ir::Model model = onnx::load_model(test / "model.onnx");
  if (settings.rewrite) model = onnx::read_model(Bytes::from(onnx::serialize_model(model)));
  passes::inline_functions(model, *model.graph);
  ir::Graph& graph = *model.graph;
  graph.sort();
  const Tolerance tolerance = tolerance_of(test, settings.tolerance);
  const std::vector<fs::path> data_sets = subfolders(test);
  require(!data_sets.empty(), "there is no test_data_set folder");
  for (const fs::path& data : data_sets) {
    const std::vector<Value> inputs = read_inputs(graph, data);
    const std::vector<Value> outputs = ops::interpret(graph, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ir::Variable* output = graph.outputs()[i];
      const Value expected =
          onnx::load_value(data / fmt::format("output_{}.pb", i), declared_type(output)).value;
      if (const auto wrong = difference(outputs[i], expected, tolerance)) {
        fail("output \"{}\" {}", output->name(), *wrong);
      }
    }
    check_inference(graph, inputs, outputs, tolerance);
  }
}

Settings parse_arguments(const std::vector<std::string>& arguments) {
  Settings settings;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const auto value = [&] {
      require(++i < arguments.size(), "{} needs a value", argument);
      return arguments[i];
    };
    if (argument == "--only") {
      settings.only.push_back(value());
    } else if (argument == "--skip") {
      settings.skip.push_back(value());
    } else if (argument == "--rtol") {
      settings.tolerance.relative = std::stod(value());
    } else if (argument == "--atol") {
      settings.tolerance.absolute = std::stod(value());
    } else if (argument == "--rewrite") {
      settings.rewrite = true;
    } else if (argument == "--verbose") {
      settings.verbose = true;
    } else {
      require(fs::is_directory(argument), "{} is neither an option nor a folder", argument);
      settings.folders.emplace_back(argument);
    }
  }
  return settings;
}

/// Whether all pass.
bool run_tests(const Settings& settings) {
  std::vector<fs::path> tests;
  for (const fs::path& folder : settings.folders) find_tests(folder, tests);
  std::erase_if(tests, [&](const fs::path& test) {
    const auto is_named = [&](const std::vector<std::string>& parts) {
      return std::any_of(parts.begin(), parts.end(), [&](const std::string& part) {
        return test.filename().string().find(part) != std::string::npos;
      });
    };
    return is_named(settings.skip) || (!settings.only.empty() && !is_named(settings.only));
  });
  require(!tests.empty(), "no test was found");
  size_t passed = 0;
  for (const fs::path& test : tests) {
    if (settings.verbose) fmt::print(stderr, "{}\n", test.string());
    try {
      run_test(test, settings);
      ++passed;
    } catch (const std::exception& error) {
      std::string message = error.what();
      std::replace(message.begin(), message.end(), '\n', ' ');
      fmt::print("FAIL {}: {}\n", test.filename().string(), message);
      std::fflush(stdout);
    }
  }
  fmt::print("{} of {} passed\n", passed, tests.size());
  return passed == tests.size();
}

}  // namespace
}  // namespace ferrule::conformance

int main(int argc, char** argv) {
  namespace conformance = ferrule::conformance;
  try {
    return conformance::run_tests(conformance::parse_arguments({argv + 1, argv + argc})) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n%s", error.what(), conformance::kUsage);
    return 2;
  }
}
