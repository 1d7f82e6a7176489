// The prior boxes, or anchors, of an SSD detector. They depend only on shapes, so they are
// constants.
#include <algorithm>
#include <cmath>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

/// Bounds the memory that a few numbers in a file can ask for.
constexpr int64_t kMostPriors = 1 << 22;

using Reals = std::vector<float>;

/// The boxes of one cell of the feature map, in pixels from the cell's centre.
struct CellBoxes {
  /// Left, top, right and bottom of each.
  Reals edges;

  /// A box whose area is `size` squared, and whose width is `ratio` times its height.
  void add(float size, float ratio, float x = 0, float y = 0) {
    check_count(std::ssize(edges) / 4);
    const float half_width = size * std::sqrt(ratio) / 2;
    const float half_height = size / std::sqrt(ratio) / 2;
    for (const float edge : {x - half_width, y - half_height, x + half_width, y + half_height}) {
      edges.push_back(edge);
    }
  }

  static void check_count(int64_t count) {
    require(count <= kMostPriors, "it makes too many boxes: give it fewer sizes or ratios");
  }
};

Reals positive_list(Settings& settings, const char* name, bool may_be_empty = false) {
  Reals values = settings[name].reals();
  bool is_valid = may_be_empty || !values.empty();
  for (const float value : values) is_valid &= value > 0;
  check_attribute(is_valid, name, "a list of positive numbers");
  return values;
}

CellBoxes boxes_by_ratio(Settings& settings) {
  const Reals smallest = positive_list(settings, "min_sizes");
  const Reals largest = positive_list(settings, "max_sizes", true);
  check_attribute(largest.empty() || largest.size() == smallest.size(), "max_sizes",
                  "empty, or as long as \"min_sizes\"");
  const bool flips = settings.flag("flip");
  Reals ratios{1};
  for (const float ratio : positive_list(settings, "aspect_ratios", true)) {
    if (std::ranges::any_of(ratios, [&](float seen) { return std::abs(ratio - seen) < 1e-6F; })) {
      continue;
    }
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  // The large square comes second or last.
  const size_t before_large = settings.flag("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  CellBoxes boxes;
  for (size_t i = 0; i < smallest.size(); ++i) {
    for (size_t j = 0; j < ratios.size(); ++j) {
      boxes.add(smallest[i], ratios[j]);
      if (j == before_large && !largest.empty()) boxes.add(std::sqrt(smallest[i] * largest[i]), 1);
    }
  }
  return boxes;
}

/// Each box is repeated on a square grid within the cell. Paddle rounds the cell's side and the
/// grid's spacing down to whole pixels.
CellBoxes boxes_by_density(Settings& settings, float side) {
  const Reals sizes = positive_list(settings, "fixed_sizes");
  const Reals ratios = positive_list(settings, "fixed_ratios");
  const Sizes densities = settings["densities"].integers();
  check_attribute(densities.size() == sizes.size() && std::ranges::min(densities) > 0, "densities",
                  "a positive number for each of \"fixed_sizes\"");
  side = std::floor(side);
  CellBoxes boxes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t density = densities[i];
    const float spacing = std::floor(side / static_cast<float>(density));
    const auto place = [&](int64_t at) {
      return (spacing - side) / 2 + static_cast<float>(at) * spacing;
    };
    for (const float ratio : ratios) {
      for (int64_t at = 0; at < density * density; ++at) {
        boxes.add(sizes[i], ratio, place(at % density), place(at / density));
      }
    }
  }
  return boxes;
}

}  // namespace

Variables prior_boxes(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  const Shape map = fixed_sizes(image_in(step, "Input"));
  const Shape image = fixed_sizes(image_in(step, "Image"));
  // These pairs are horizontal, vertical.
  const float sides[] = {static_cast<float>(image[3]), static_cast<float>(image[2])};
  float steps[] = {settings.real("step_w", 0), settings.real("step_h", 0)};
  if (steps[0] == 0 || steps[1] == 0) {
    steps[0] = sides[0] / static_cast<float>(map[3]);
    steps[1] = sides[1] / static_cast<float>(map[2]);
  }
  const bool is_dense = step.variant == "density";
  const Reals edges =
      (is_dense ? boxes_by_density(settings, (steps[0] + steps[1]) / 2) : boxes_by_ratio(settings))
          .edges;
  const int64_t cells = map[2] * map[3];
  const int64_t count = std::ssize(edges) / 4;
  CellBoxes::check_count(std::min(cells, kMostPriors + 1) * count);
  const Sizes sizes =
      settings.flag("flatten_to_2d") ? Sizes{cells * count, 4} : Sizes{map[2], map[3], count, 4};

  const float offset = settings.real("offset", 0.5F);
  const bool clips = settings.flag("clip");
  Tensor boxes(DataType::Float32, sizes);
  auto* to = boxes.data<float>();
  for (int64_t cell = 0; cell < cells; ++cell) {
    for (size_t i = 0; i < edges.size(); ++i) {
      const size_t axis = i % 2;
      const auto place = static_cast<float>(axis == 0 ? cell % map[3] : cell / map[3]);
      float edge = ((place + offset) * steps[axis] + edges[i]) / sides[axis];
      // Dense boxes never reach out of the picture, whatever "clip" says.
      const bool is_start = i % 4 < 2;
      if (clips || (is_dense && is_start)) edge = std::max(edge, 0.0F);
      if (clips || (is_dense && !is_start)) edge = std::min(edge, 1.0F);
      *to++ = edge;
    }
  }
  Reals variances = settings["variances"].reals();
  if (variances.empty()) variances = {0.1F, 0.1F, 0.2F, 0.2F};
  check_attribute(variances.size() == 4, "variances", "four numbers");
  Variables results{add.constant(boxes),
                    add("Expand", {add.reals(variances), add.integers(sizes)})};
  if (step.operation.results.size() == 1) results.pop_back();
  return results;
}

}  // namespace ferrule::paddlejs
