#include "vision/decode/decoded_parts.h"

#include <algorithm>

#include "base/convert.h"
#include "base/data_type.h"

namespace ferrule::vision {
namespace {

using Role = ExportFacts::Role;

struct Part {
  Tensor floats;
  bool is_integer;
  Role role;

  std::span<const float> values() const {
    return {floats.data<float>(), static_cast<size_t>(floats.size())};
  }
};

/// When there is only one box, a box count has the same shape as a class or a score. A count is
/// assumed to be present if there are more single-value outputs than the box needs.
void drop_count_of_one_box(std::vector<Part>& parts, int64_t box_columns) {
  const auto is_single = [](const Part& part) { return part.floats.size() == 1; };
  const int64_t singles = std::ranges::count_if(parts, is_single);
  const int64_t needed = singles < std::ssize(parts) ? 0 : std::max<int64_t>(6 - box_columns, 0);
  if (singles <= needed) return;
  for (const float count : {1.0F, 0.0F}) {
    for (const bool is_integer : {true, false}) {
      const auto found = std::ranges::find_if(parts, [&](const Part& part) {
        return is_single(part) && part.role != Role::Classes && part.is_integer == is_integer &&
               part.values()[0] == count;
      });
      if (found == parts.end()) continue;
      parts.erase(found);
      return;
    }
  }
}

void take_integer_classes(const std::vector<Part>& parts, DecodedParts& found) {
  const auto is_named = [](const Part& part) {
    return part.is_integer && part.role == Role::Classes;
  };
  const bool has_named = std::ranges::any_of(parts, is_named);
  const Part* classes = nullptr;
  for (const Part& part : parts) {
    if (has_named ? !is_named(part) : !part.is_integer) continue;
    if (classes != nullptr && !std::ranges::equal(classes->values(), part.values())) {
      found.need =
          R"(only one output of an integer for each box, or one with "class" or "label" in its name)";
    }
    classes = &part;
    found.classes = part.floats;
  }
}

void take_scores(const std::vector<Part>& floats, DecodedParts& found) {
  if (floats.empty()) return;
  found.scores = floats[0].floats;
  const int64_t rows = found.boxes.rows;
  if (found.classes || floats.size() < 2 || floats[0].floats.size() != rows ||
      floats[1].floats.size() != rows) {
    return;
  }
  // Some exporters give the classes as floats, before the scores or after them.
  const auto are_whole = [&](size_t i) {
    return std::ranges::all_of(floats[i].values(), is_whole);
  };
  if (are_whole(0) && !(are_whole(1) && std::ranges::all_of(floats[0].values(), is_probability))) {
    found.classes = floats[0].floats;
    found.scores = floats[1].floats;
  } else if (are_whole(1)) {
    found.classes = floats[1].floats;
  }
}

}  // namespace

DecodedParts find_decoded_parts(std::span<const Tensor> outputs, const ExportFacts& facts) {
  if (facts.is_end_to_end) return {OutputTable(outputs[0])};
  // The boxes have a batch axis if any output has.
  const size_t rank =
      std::ranges::any_of(outputs, [](const Tensor& output) { return output.rank() == 3; }) ? 3 : 2;
  const auto is_boxes = [&](const Tensor& output) {
    return is_floating(output.type()) && output.rank() == rank && output.shape().back() == 4;
  };
  auto boxes = std::ranges::find_if(outputs, is_boxes);
  if (boxes == outputs.end()) {
    boxes = std::ranges::find_if(outputs, [](const Tensor& output) { return output.size() != 1; });
  }
  if (boxes == outputs.end()) boxes = outputs.begin();
  DecodedParts found{OutputTable(*boxes)};
  const int64_t rows = found.boxes.rows;

  // Whatever else has an entry for each box, such as masks, is passed over.
  std::vector<Part> parts;
  bool has_count = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const bool has_integers = is_integer(output.type());
    if (&output == &*boxes || !(has_integers || is_floating(output.type()))) continue;
    const bool has_rows = output.rank() == rank && output.shape()[rank - 2] == rows &&
                          (rank == 2 || output.shape()[0] == 1);
    if (facts.role_of(i) == Role::Count && output.size() == 1) {
      const auto count = element_as<double>(output, 0);
      if (count >= 0 && count < static_cast<double>(rows))
        found.count = static_cast<int64_t>(count);
      has_count = true;
    } else if (output.size() == rows || (has_rows && !has_integers)) {
      parts.push_back({converted(output, DataType::Float32), has_integers, facts.role_of(i)});
    }
  }
  if (rows == 1 && !has_count) drop_count_of_one_box(parts, found.boxes.columns);
  take_integer_classes(parts, found);
  std::erase_if(parts, [](const Part& part) { return part.is_integer; });
  take_scores(parts, found);
  if (std::ranges::count_if(outputs, is_boxes) > 1) found.need = "only one output of 4 columns";
  return found;
}

}  // namespace ferrule::vision
