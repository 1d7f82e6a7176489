#include "ops/vision/resample.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/memory_limit.h"
#include "base/tensors.h"
#include "ops/nn/stencil.h"

namespace ferrule::ops {
namespace {

using Filter = Resampling::Filter;
using Mapping = Resampling::Mapping;
using Rounding = Resampling::Rounding;

/// The position in the input that output position `index` samples.
double source_position(Mapping mapping, const ResizedAxis& axis, int64_t index) {
  const auto at = static_cast<double>(index);
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  // Round to float32 as the scale was, so that 3 / 0.6F gives the intended 5 and not 4.9999998.
  const auto unscaled = [&](double position) {
    const double exact = position * axis.denominator / axis.numerator;
    return axis.has_float_scale ? static_cast<float>(exact) : exact;
  };
  switch (mapping) {
    case Mapping::HalfPixel:
      return unscaled(at + 0.5) - 0.5;
    case Mapping::HalfPixelSymmetric:
      return (input - unscaled(output)) / 2 + unscaled(at + 0.5) - 0.5;
    case Mapping::PyTorchHalfPixel:
      return axis.output == 1 ? 0 : unscaled(at + 0.5) - 0.5;
    case Mapping::AlignCorners:
      return axis.output == 1 ? 0 : at * (input - 1) / (output - 1);
    case Mapping::Asymmetric:
      return unscaled(at);
    case Mapping::TensorFlowHalfPixel:
      return unscaled(at + 0.5);
    case Mapping::CropAndResize:
      break;
  }
  if (axis.output == 1) return (axis.start + axis.end) / 2 * (input - 1);
  return axis.start * (input - 1) + at * (axis.end - axis.start) * (input - 1) / (output - 1);
}

/// Like source_position(), but clamped so that it can be cast to an integer.
double bounded_position(Mapping mapping, const ResizedAxis& axis, int64_t index) {
  const double position = source_position(mapping, axis, index);
  return position > -1 ? std::min(position, static_cast<double>(axis.input)) : -1;
}

bool is_unchanged(const ResizedAxis& axis) {
  return axis.input == axis.output && axis.scale() == 1 && axis.start == 0 && axis.end == 1;
}

/// Sets the positions that lie outside the input, which only a region of interest can have.
void extrapolate(const Resampling& how, std::span<const ResizedAxis> axes, Tensor& y) {
  if (how.mapping != Mapping::CropAndResize) return;
  int64_t element = 0;
  convert(&how.extrapolation, DataType::Float32, &element, y.type(), 1);
  const Tensor value = Tensor::view(y.type(), {}, &element);
  const Ints strides = strides_of(y.shape());
  for (size_t i = 0; i < axes.size(); ++i) {
    Shape slice = y.shape();
    slice[i] = 1;
    for (int64_t at = 0; at < axes[i].output; ++at) {
      const double position = source_position(how.mapping, axes[i], at);
      if (position >= 0 && position <= static_cast<double>(axes[i].input - 1)) continue;
      copy_strided(value, 0, filled(axes.size(), 0), y, at * strides[i], strides, slice);
    }
  }
}

int64_t nearest_index(const Resampling& how, const ResizedAxis& axis, int64_t index) {
  if (is_unchanged(axis)) return index;
  const double position = bounded_position(how.mapping, axis, index);
  double rounded = std::floor(position);
  if (how.rounding == Rounding::HalfDown) {
    rounded = std::ceil(position - 0.5);
  } else if (how.rounding == Rounding::HalfUp) {
    rounded = std::floor(position + 0.5);
  } else if (how.rounding == Rounding::Up ||
             (how.rounding == Rounding::ByScale && axis.scale() < 1)) {
    rounded = std::ceil(position);
  }
  return std::clamp<int64_t>(static_cast<int64_t>(rounded), 0, axis.input - 1);
}

/// Nearest-neighbour resizing, which only moves elements and so serves every type.
class NearestCopier {
 public:
  NearestCopier(Call& call, const Resampling& how, std::span<const ResizedAxis> axes)
      : x_(call.input(0)),
        y_(call.output(0)),
        strides_(strides_of(y_.shape())),
        rank_(axes.size()) {
    while (rank_ > 0 && is_unchanged(axes[rank_ - 1])) --rank_;
    const Ints input_strides = strides_of(x_.shape());
    offsets_ = call.scratch<int64_t*>(static_cast<int64_t>(rank_));
    for (size_t axis = 0; axis < rank_; ++axis) {
      offsets_[axis] = call.scratch<int64_t>(axes[axis].output);
      for (int64_t i = 0; i < axes[axis].output; ++i) {
        offsets_[axis][i] = nearest_index(how, axes[axis], i) * input_strides[axis];
      }
    }
  }

  void copy(size_t axis, int64_t from, int64_t to) {
    if (axis == rank_) {
      copy_elements(x_, from, y_, to, axis == 0 ? y_.size() : strides_[axis - 1]);
      return;
    }
    const int64_t* offsets = offsets_[axis];
    const int64_t count = y_.shape()[axis];
    const int64_t block = strides_[axis];
    if (axis + 1 == rank_ && block == 1 && x_.type() == DataType::Float32) {
      const float* x = x_.data<float>() + from;
      float* y = y_.data<float>() + to;
      for (int64_t i = 0; i < count; ++i) y[i] = x[offsets[i]];
      return;
    }
    for (int64_t i = 0; i < count; ++i, to += block) {
      if (i > 0 && offsets[i] == offsets[i - 1]) {
        copy_elements(y_, to - block, y_, to, block);
      } else {
        copy(axis + 1, from + offsets[i], to);
      }
    }
  }

 private:
  const Tensor& x_;
  Tensor& y_;
  Ints strides_;
  size_t rank_;  ///< The axes from here on are copied whole.
  int64_t** offsets_;
};

double filter_weight(const Resampling& how, double distance) {
  if (how.filter == Filter::Linear) return std::max(1 - std::abs(distance), 0.0);
  return cubic_weight(distance, how.cubic_coefficient);
}

double squeeze_of(const Resampling& how, const ResizedAxis& axis) {
  return how.antialias ? std::min(axis.scale(), 1.0) : 1;
}

int64_t tap_count(const Resampling& how, const ResizedAxis& axis) {
  const double reach = (how.filter == Filter::Linear ? 1 : 2) / squeeze_of(how, axis);
  return 2 * static_cast<int64_t>(std::ceil(reach));
}

/// For each output position of an axis, `width` input positions and their weights.
template <class T>
struct TapTable {
  int64_t width;
  int64_t* indices;
  T* weights;

  TapTable(Call& call, const Resampling& how, const ResizedAxis& axis)
      : width(tap_count(how, axis)),
        indices(call.scratch<int64_t>(element_count(Shape{axis.output, width}))),
        weights(call.scratch<T>(axis.output * width)) {
    fill(how, axis, width, indices, weights);
  }

  static void fill(const Resampling& how, const ResizedAxis& axis, int64_t width, int64_t* indices,
                   T* weights) {
    const double squeeze = squeeze_of(how, axis);
    const int64_t reach = width / 2;
    for (int64_t i = 0; i < axis.output; ++i) {
      const double position = bounded_position(how.mapping, axis, i);
      const int64_t first = static_cast<int64_t>(std::floor(position)) - reach + 1;
      double sum = 0;
      for (int64_t tap = 0; tap < width; ++tap) {
        const int64_t at = first + tap;
        const int64_t index = indices[i * width + tap] = std::clamp<int64_t>(at, 0, axis.input - 1);
        const double weight = filter_weight(how, (static_cast<double>(at) - position) * squeeze);
        sum += weights[i * width + tap] =
            how.exclude_outside && index != at ? 0 : static_cast<T>(weight);
      }
      if (!how.antialias && !how.exclude_outside) continue;
      for (int64_t tap = 0; tap < width; ++tap) weights[i * width + tap] /= static_cast<T>(sum);
    }
  }

  /// Resizes the middle axis of `outer` x axis x `inner` elements.
  void apply(const T* x, T* y, int64_t outer, const ResizedAxis& axis, int64_t inner) const {
    for (int64_t line = 0; line < outer; ++line, x += axis.input * inner) {
      const int64_t* index = indices;
      const T* weight = weights;
      for (int64_t i = 0; i < axis.output; ++i, y += inner, index += width, weight += width) {
        std::fill_n(y, inner, 0);
        for (int64_t tap = 0; tap < width; ++tap) {
          const T share = weight[tap];
          if (share == 0) continue;
          const T* source = x + index[tap] * inner;
          for (int64_t j = 0; j < inner; ++j) y[j] += share * source[j];
        }
      }
    }
  }
};

template <class T>
void round_and_saturate(T* y, int64_t count, DataType type) {
  const double range = std::ldexp(1.0, bit_width(type));
  const double low = is_unsigned(type) ? 0 : -range / 2;
  for (int64_t i = 0; i < count; ++i) {
    y[i] = static_cast<T>(std::clamp<double>(std::nearbyint(y[i]), low, low + range - 1));
  }
}

Ints order_of_passes(std::span<const ResizedAxis> axes) {
  // Shrink first, to keep the intermediate results small. The last axis comes when there is least
  // data, because its pass is the only one that cannot run along contiguous rows.
  Ints order;
  for (const bool shrinks : {true, false}) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t axis = shrinks ? i : axes.size() - 1 - i;
      if (!is_unchanged(axes[axis]) && (axes[axis].output < axes[axis].input) == shrinks) {
        order.push_back(static_cast<int64_t>(axis));
      }
    }
  }
  return order;
}

template <class T>
void interpolate(Call& call, const Resampling& how, std::span<const ResizedAxis> axes) {
  const Ints order = order_of_passes(axes);
  Shape shape = call.input(0).shape();
  const T* from = call.read<T>(0);
  T* y = call.write<T>(0);
  if (order.empty()) std::copy_n(from, call.input(0).size(), y);
  for (const int64_t axis : order) {
    shape[axis] = axes[axis].output;
    T* to = axis == order.back() ? y : call.scratch<T>(element_count(shape));
    TapTable<T>(call, how, axes[axis])
        .apply(from, to, product(shape, 0, axis), axes[axis],
               product(shape, axis + 1, shape.size()));
    from = to;
  }
  Tensor result = Tensor::view(shape, y);
  extrapolate(how, axes, result);
  if (is_integer(call.input(0).type())) round_and_saturate(y, result.size(), call.input(0).type());
}

}  // namespace

std::vector<ResizePass> resize_passes(const Resampling& how, std::span<const ResizedAxis> axes) {
  std::vector<ResizePass> passes;
  for (const size_t index : order_of_passes(axes)) {
    const ResizedAxis& axis = axes[index];
    ResizePass& pass = passes.emplace_back(
        ResizePass{index, how.filter == Filter::Nearest ? 1 : tap_count(how, axis)});
    const int64_t taps = element_count(Shape{axis.output, pass.width});
    const MemoryCharge room(taps * (sizeof(int64_t) + sizeof(float)));
    pass.indices.resize(taps);
    if (how.filter == Filter::Nearest) {
      for (int64_t i = 0; i < axis.output; ++i) pass.indices[i] = nearest_index(how, axis, i);
    } else {
      pass.weights.resize(pass.indices.size());
      TapTable<float>::fill(how, axis, pass.width, pass.indices.data(), pass.weights.data());
    }
  }
  return passes;
}

void resample(Call& call, const Resampling& how, std::span<const ResizedAxis> axes) {
  const DataType type = call.input(0).type();
  if (how.filter == Filter::Nearest) {
    NearestCopier(call, how, axes).copy(0, 0, 0);
    extrapolate(how, axes, call.output(0));
  } else if (is_floating(type)) {
    dispatch_real(type, [&]<class T>() { interpolate<T>(call, how, axes); });
  } else if (is_integer(type) && bit_width(type) <= 32) {
    interpolate<double>(call, how, axes);
  } else {
    fail(ErrorKind::Unsupported, "{} can be resized only with the mode \"nearest\"", type);
  }
}

}  // namespace ferrule::ops
