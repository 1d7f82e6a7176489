// Resizing pictures.
#include <cmath>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

constexpr int64_t kLongestSide = 1 << 20;

/// The vertical and horizontal factors, or nothing.
std::vector<float> scales_in(const Json& stated) {
  const std::vector<float> scales = stated.reals();
  require(scales.size() <= 2, "\"scale\" must be one or two numbers");
  if (scales.empty() || scales[0] <= 0) return {};
  require(scales.back() > 0 && std::max(scales[0], scales.back()) <= kLongestSide,
          "\"scale\" is out of range");
  return {scales[0], scales.back()};
}

Sizes scaled_sides(const Sizes& sizes, const std::vector<float>& scales) {
  return {static_cast<int64_t>(static_cast<float>(sizes[2]) * scales[0]),
          static_cast<int64_t>(static_cast<float>(sizes[3]) * scales[1])};
}

/// Nearest-neighbour resizing with integer indices. Resize computes indices in floating point,
/// which engines round differently.
Variable* gather_nearest(Builder& add, Variable* x, const Sizes& sides, bool aligns_corners) {
  for (size_t axis = 2; axis < 4; ++axis) {
    const int64_t from = shape_of(x)[axis].value();
    const int64_t to = sides[axis - 2];
    if (from == to) continue;
    Sizes cells{0};
    for (int64_t i = 1; i < to; ++i) {
      cells.push_back(aligns_corners ? (2 * i * (from - 1) + to - 1) / (2 * (to - 1))
                                     : i * from / to);
    }
    x = add("Gather", {x, add.integers(cells)}, "axis", static_cast<int64_t>(axis));
  }
  return x;
}

}  // namespace

Variables interpolate(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  Variable* x = add.unsqueeze_to(step.sample(), 4);
  require(rank_of(x) == 4, "its input must have four axes, but its shape is {}", shape_of(x));
  settings.ignore({"out_d"});
  const bool is_nearest = step.variant == "nearest";
  settings.choice("interp_method", {is_nearest ? "nearest" : "bilinear"});
  const bool aligns_corners = settings.flag("align_corners", true);
  const bool is_centred = settings.integer("align_mode", 1) == 0 && !is_nearest;
  std::vector<float> scales = scales_in(settings["scale"]);
  Sizes sides{settings.integer("out_h", 0), settings.integer("out_w", 0)};

  const std::optional<Sizes> sizes = stated_sizes(x);
  if (!scales.empty()) sides = sizes ? scaled_sides(*sizes, scales) : Sizes{};
  if (step.declared.size() >= 2 && !sides.empty()) {
    const Sizes declared(step.declared.end() - 2, step.declared.end());
    if (sides != declared) {
      // The converter removed the input that gave the output size, so only the declared size is
      // known.
      x = add.fix_shape(x);
      sides = declared;
      scales.clear();
    }
  }
  for (const int64_t side : sides) {
    require(side > 0 && side <= kLongestSide, "its result cannot be {}", Shape(sides));
  }

  ir::Attributes attributes{{"mode", is_nearest ? "nearest" : "linear"},
                            {"coordinate_transformation_mode", aligns_corners ? "align_corners"
                                                               : is_centred   ? "half_pixel"
                                                                              : "asymmetric"}};
  if (is_nearest) attributes.set("nearest_mode", aligns_corners ? "round_prefer_ceil" : "floor");
  Variable* target = nullptr;
  if (x->fact.is_concrete()) {
    const Shape from = x->fact.sizes();
    require(from[2] > 0 && from[3] > 0, "its input of shape {} is empty", from);
    if (is_nearest && (aligns_corners || sides[0] % from[2] != 0 || sides[1] % from[3] != 0)) {
      return {gather_nearest(add, x, sides, aligns_corners)};
    }
    target = add.integers({from[0], from[1], sides[0], sides[1]});
  } else if (scales.empty()) {
    Variable* leading = add("Shape", {x}, "end", 2);
    target = add.concat({leading, add.integers(sides)}, 0);
  } else {
    Variable* factors = add.constant(Tensor::from<float>({4}, {1, 1, scales[0], scales[1]}));
    if (scales[0] == std::floor(scales[0]) && scales[1] == std::floor(scales[1])) {
      return {add("Resize", {x, nullptr, factors}, std::move(attributes))};
    }
    // Paddle samples by the ratio of the rounded sizes. ONNX does that only when given sizes, not
    // scales.
    Variable* exact = add("Mul", {add.cast(add("Shape", {x}), DataType::Float32), factors});
    Variable* leading = add("Shape", {x}, "end", 2);
    Variable* trailing = add.slice(add.cast(exact, DataType::Int64), 0, 2, 4);
    target = add.concat({leading, trailing}, 0);
  }
  return {add("Resize", {x, nullptr, nullptr, target}, std::move(attributes))};
}

}  // namespace ferrule::paddlejs
