// The arithmetic of Resize: separable resampling, one axis at a time, from a table of taps for
// each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/operator.h"

namespace ferrule::ops {

/// How one axis changes.
struct ResizedAxis {
  int64_t input = 0;
  int64_t output = 0;
  /// The scale is numerator / denominator. A ratio of sizes is kept as a fraction, so that
  /// positions that should be whole numbers or halves are exact.
  double numerator = 1;
  double denominator = 1;
  /// Whether the scale is a float32 from the model, and so only approximates the intended number.
  bool has_float_scale = false;
  /// The region of interest, as fractions of the input.
  double start = 0;
  double end = 1;

  double scale() const { return numerator / denominator; }
};

/// The attributes that say how to interpolate.
struct Resampling {
  enum class Filter : uint8_t { Nearest, Linear, Cubic };
  enum class Mapping : uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PyTorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TensorFlowHalfPixel,
    CropAndResize,
  };
  /// Before opset 11 rounding depends on the scale: down when growing, and up when shrinking.
  enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, ByScale };

  Filter filter = Filter::Nearest;
  Mapping mapping = Mapping::Asymmetric;
  Rounding rounding = Rounding::ByScale;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coefficient = -0.75F;
  float extrapolation = 0;
};

/// Fills output 0 from input 0, neither of which is empty. `axes` has an entry for every axis.
void resample(Call& call, const Resampling& how, std::span<const ResizedAxis> axes);

/// One pass of a resize: for each position on the new axis, `width` positions on the old one and
/// their weights. A width of 1 has no weights. A position of weight zero must not be read, as it
/// may hold NaN.
struct ResizePass {
  size_t axis;
  int64_t width;
  std::vector<int64_t> indices;
  std::vector<float> weights;
};

/// The passes, in order, of a resize that does not crop.
std::vector<ResizePass> resize_passes(const Resampling& how, std::span<const ResizedAxis> axes);

/// The passes of a Resize or Upsample whose shape rule has run on concrete shapes. Nothing if it
/// crops, or if its scales or sizes are unknown.
std::optional<std::vector<ResizePass>> resize_passes(const Operator& op, Inference& rule);

}  // namespace ferrule::ops
