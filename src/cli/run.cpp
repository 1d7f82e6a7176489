#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/data_type.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/predict.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "cli/vision/photos.h"
#include "cli/vision/settings.h"

namespace ferrule::cli {
namespace {

/// The first `most` elements. A complex number counts as two elements.
Json elements_json(Tensor tensor, int64_t most = INT64_MAX) {
  if (tensor.type() == DataType::Complex64 || tensor.type() == DataType::Complex128) {
    const DataType part =
        tensor.type() == DataType::Complex64 ? DataType::Float32 : DataType::Float64;
    return elements_json(Tensor::view(part, {tensor.size(), 2}, tensor.raw_data()), most);
  }
  Json list = Json::array();
  for (int64_t i = 0; i < std::min(tensor.size(), most); ++i) {
    if (tensor.type() == DataType::String) {
      list.emplace_back(tensor.data<std::string>()[i]);
    } else if (tensor.type() == DataType::Bool) {
      list.emplace_back(tensor.data<bool>()[i]);
    } else if (tensor.type() == DataType::UInt64) {
      list.emplace_back(tensor.data<uint64_t>()[i]);
    } else if (is_integer(tensor.type())) {
      list.emplace_back(element_as<int64_t>(tensor, i));
    } else {
      list.emplace_back(element_as<double>(tensor, i));
    }
  }
  return list;
}

Json value_json(const Value& value, bool with_elements) {
  Json json;
  if (value.is_tensor()) {
    json["type"] = to_string(value.tensor().type());
    json["shape"] = json_of(value.tensor().shape());
    if (with_elements) json["values"] = elements_json(value.tensor());
  } else if (value.kind() == Value::Kind::Sequence) {
    json["type"] = "sequence";
    Json& items = json["items"] = Json::array();
    for (const Value& item : value.items()) items.push_back(value_json(item, with_elements));
  } else if (value.kind() == Value::Kind::Map) {
    json["type"] = "map";
    json["keys"] = value_json(value.keys(), with_elements);
    json["values"] = value_json(value.values(), with_elements);
  } else {
    json["type"] = "none";
  }
  return json;
}

std::string statistics_text(const Tensor& tensor) {
  const Tensor doubles = converted(tensor, DataType::Float64);
  const std::span numbers(doubles.data<double>(), doubles.size());
  const auto nans = std::count_if(numbers.begin(), numbers.end(), [](double x) { return x != x; });
  if (nans > 0) return fmt::format("{} of the {} are NaN", nans, numbers.size());
  double sum = 0;
  for (const double number : numbers) sum += number;
  const auto largest = std::max_element(numbers.begin(), numbers.end());
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g} at {}",
                     *std::min_element(numbers.begin(), numbers.end()), sum / numbers.size(),
                     *largest, largest - numbers.begin());
}

void print_value(const std::string& label, const Value& value, const std::string& indent) {
  constexpr int64_t kMostShown = 10;
  if (value.kind() == Value::Kind::None) {
    print_to_stdout("{}{}: none\n", indent, label);
  } else if (value.kind() == Value::Kind::Map) {
    print_to_stdout("{}{}: map\n", indent, label);
    print_value("keys", value.keys(), indent + "  ");
    print_value("values", value.values(), indent + "  ");
  } else if (value.kind() == Value::Kind::Sequence) {
    print_to_stdout("{}{}: sequence of {}\n", indent, label, value.items().size());
    for (size_t i = 0; i < std::min<size_t>(value.items().size(), kMostShown); ++i) {
      print_value(std::to_string(i), value.items()[i], indent + "  ");
    }
  } else {
    const Tensor& tensor = value.tensor();
    Json elements = elements_json(tensor, kMostShown + 1);
    const bool is_cut = std::ssize(elements) > kMostShown;
    if (is_cut) elements.erase(elements.size() - 1);
    std::string shown;
    for (const Json& element : elements) {
      shown += ' ';
      shown += element.is_number_float() ? fmt::format("{:.6g}", element.get<double>())
                                         : json_text(element);
    }
    print_to_stdout("{}{}: {}[{}]\n", indent, label, tensor.type(), tensor.shape());
    if (tensor.size() > 0) print_to_stdout("{} {}{}\n", indent, shown, is_cut ? " ..." : "");
    if (is_cut && (is_floating(tensor.type()) || is_integer(tensor.type()))) {
      print_to_stdout("{}  {}\n", indent, statistics_text(tensor));
    }
  }
}

}  // namespace

void run_command(const Arguments& arguments) {
  if (!arguments.random && !arguments.shapes.empty()) {
    throw UsageError("--shapes sizes random inputs, so it needs --random");
  }
  const Recipe recipe = recipe_of(arguments);
  const Engine engine = open_engine(arguments);
  Arguments others = arguments;
  Values inputs = take_pictures(engine, recipe, others);
  const bool has_pictures = !inputs.empty();
  if (const auto table = take_table(engine, others)) {
    if (arguments.json || arguments.random) {
      throw UsageError("a table gives CSV, and goes with neither --json nor --random");
    }
    if (has_pictures || arguments.top || !arguments.settings.empty()) {
      throw UsageError("a table goes with neither a picture, --top nor --labels");
    }
    return predict_table(engine, *table, read_inputs(engine, others.inputs), others);
  }
  if (!arguments.columns.empty() || !arguments.decimal.empty() || arguments.has_header ||
      !arguments.keep.empty() || arguments.separator != 0 || arguments.skip_lines != 0) {
    throw UsageError(
        "--columns, --keep, --decimal, --separator, --skip-lines and --[no-]header are for a "
        "table, such as --input rows.csv");
  }
  if (!arguments.random && arguments.inputs.empty() &&
      std::any_of(engine.inputs().begin(), engine.inputs().end(),
                  [](const ValueInfo& input) { return !input.type.optional; })) {
    throw UsageError("give the model's inputs with --input [NAME=]FILE, or use --random");
  }
  for (const auto& [name, value] : read_inputs(engine, others.inputs)) {
    require(inputs.emplace(name, value).second, "input \"{}\" is given twice", name);
  }
  constexpr int kUsualTop = 5;
  const int top =
      arguments.top.value_or(has_pictures || arguments.settings.contains("labels") ? kUsualTop : 0);
  const Values outputs =
      arguments.random
          ? run_with_random_inputs(engine, {.inputs = inputs, .shapes = arguments.shapes})
          : engine.run(inputs);
  std::map<std::string, std::string> paths;
  if (!arguments.output_dir.empty()) paths = save_outputs(engine, outputs, arguments.output_dir);

  Json json;
  Json& list = json["outputs"] = Json::array();
  for (const ValueInfo& output : engine.outputs()) {
    const Value& value = outputs.at(output.name);
    const std::vector<RankedClass> best = top_classes(engine, value, top, recipe.decoding.labels);
    if (arguments.json) {
      Json& entry = list.emplace_back(value_json(value, paths.empty()));
      entry["name"] = output.name;
      if (!paths.empty()) entry["file"] = paths[output.name];
      for (const auto& [class_id, label, score, probability] : best) {
        entry["top"].push_back({{"class", class_id},
                                {"label", label},
                                {"score", score},
                                {"probability", probability}});
      }
    } else {
      print_value(output.name, value, "");
      for (const RankedClass& one : best)
        print_to_stdout("  {:5.1f}%  {}\n", 100 * one.probability, one.label);
      if (!paths.empty()) print_to_stdout("  saved as {}\n", paths[output.name]);
    }
  }
  if (arguments.json) print_json(json);
}

}  // namespace ferrule::cli
