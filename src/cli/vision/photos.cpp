#include "cli/vision/photos.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "base/data_type.h"
#include "cli/text.h"
#include "engine/access.h"
#include "ferrule/stream.h"
#include "pipeline/sources/addresses.h"
#include "vision/decode/labels.h"
#include "vision/preprocess/device_memory.h"

namespace ferrule::cli {

bool is_picture(const std::string& path) {
  return stream::kind_of(path) == stream::SourceKind::Picture || stream::is_picture_name(path);
}

void check_preprocessing(const Arguments& arguments, bool has_pictures,
                         const std::string& first_file) {
  const bool is_told = !arguments.preset.empty() ||
                       arguments.settings.size() >
                           arguments.settings.count("labels") + arguments.settings.count("size");
  if (!has_pictures && (is_told || arguments.settings.contains("size"))) {
    throw UsageError(fmt::format("the options for preprocessing need a JPEG or PNG picture, {}",
                                 first_file.empty() ? "such as --input photo.jpg"
                                                    : fmt::format("which {} is not", first_file)));
  }
  if (has_pictures && !is_told) {
    print_notice(
        "the picture is stretched, as RGB from 0 to 1. If the model expects otherwise, "
        "give a --preset such as imagenet, or --fit, --scale and --mean");
  }
}

Values take_pictures(const Engine& engine, const Recipe& recipe, Arguments& arguments) {
  const engine::Signature& signature = EngineAccess::core(engine).signature();
  Values values;
  std::erase_if(arguments.inputs, [&](const std::string& argument) {
    const InputFile file = split_input_argument(signature, argument);
    if (!is_picture(file.path)) return false;
    const std::string& name = name_for_lone_value(file, "", signature);
    const Tensor input =
        Preprocessor(engine, recipe.preprocessing, name).run(stream::read_any_picture(file.path));
    require(values.emplace(name, vision::DeviceMemory(engine).on_host(input)).second,
            "input \"{}\" is given twice", name);
    return true;
  });
  check_preprocessing(arguments, !values.empty(),
                      arguments.inputs.empty() ? "" : arguments.inputs[0]);
  return values;
}

std::vector<RankedClass> best_classes(const Engine& engine, const Value& output,
                                      const Recipe& recipe, int count) {
  if (!output.is_tensor() ||
      !(is_floating(output.tensor().type()) || is_integer(output.tensor().type())))
    return {};
  const Tensor wide = converted(output.tensor(), DataType::Float64);
  const std::span scores(wide.data<double>(), wide.size());
  if (count == 0 || scores.size() < 2 || std::ranges::count(wide.shape(), wide.size()) == 0 ||
      !std::ranges::all_of(scores, [](double score) { return score < HUGE_VAL; })) {
    return {};
  }
  std::vector<std::string> labels = recipe.decoding.labels;
  if (labels.empty()) labels = vision::labels_in(engine.metadata());
  // Of several outputs, only those that the labels fit are classes.
  if (!labels.empty() && labels.size() != scores.size() && engine.outputs().size() > 1) return {};
  vision::check_label_count(labels, wide.size());

  const auto [least, most] = std::ranges::minmax(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - most);
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  order.resize(std::min<size_t>(order.size(), count));
  std::vector<RankedClass> best;
  for (const int64_t i : order) {
    best.push_back({i, vision::label_of(labels, i), scores[i],
                    least >= 0 && most <= 1 ? scores[i] : std::exp(scores[i] - most) / total});
  }
  return best;
}

}  // namespace ferrule::cli
