// GridSample, and AffineGrid, which makes grids for it.
#include <array>

#include "base/tensors.h"
#include "ops/nn/checks.h"
#include "ops/nn/image_shape.h"
#include "ops/nn/stencil.h"
#include "ops/tensor/movement.h"
#include "ops/vision/sampler.h"

namespace ferrule::ops {
namespace {

class GridSample final : public Operator, public Sampler {
 public:
  explicit GridSample(const Node& node)
      : width_(std::array{2, 1, 4, 2, 4}[node.attributes.choice(
            "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})]),
        padding_(static_cast<Padding>(
            node.attributes.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(node.attributes.flag("align_corners")) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& x = image_shape(rule, 0);
    const Dims& grid = rule.shape(1, x.size());
    unify(grid.back(), std::ssize(x) - 2, "the grid's last size and the number of spatial axes");
    rule.set_shape(0, with_batch_and_channels(unify(x[0], grid[0], "the batch sizes"), x[1],
                                              Dims(grid.begin() + 1, grid.end() - 1)));
  }

  void run(Call& call) const override {
    require(call.input(0).size() > 0, "an empty input cannot be sampled");
    const DataType type = call.input(0).type();
    if (is_floating(type)) {
      dispatch_real(type, [&]<class T>() { blend<T>(call); });
    } else if (width_ == 1) {
      pick(call);
    } else if (is_integer(type) && bit_width(type) <= 32) {
      blend<double>(call);
    } else {
      fail(ErrorKind::Unsupported, "{} can be sampled only with the mode \"nearest\"", type);
    }
  }

  bool is_weighted_sum() const override { return true; }
  int64_t image_of(const Inputs& /*inputs*/, int64_t group) const override { return group; }

  float add_taps(const Inputs& inputs, int64_t group, int64_t position,
                 std::vector<Stencil::Tap>& taps) const override {
    const int64_t rank = std::ssize(inputs.x) - 2;
    std::array<Stencil::Tap, 1 << (2 * kMostAxes)> room;  // NOLINT(*-member-init)
    Stencil stencil(room.data());
    stencil.reset();
    const float* point = inputs.points + (group * inputs.positions + position) * rank;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t size = inputs.x[2 + axis];
      add_axis(stencil, size, in_pixels(point[rank - 1 - axis], size));
    }
    stencil.append_to(taps);
    return 1;
  }

 private:
  enum class Padding : uint8_t { Zeros, Border, Reflection };

  /// Where an index that may be outside the axis reads, or -1 for zero.
  int64_t padded_index(int64_t index, int64_t size) const {
    if (index >= 0 && index < size) return index;
    if (padding_ == Padding::Zeros) return -1;
    if (padding_ == Padding::Border || size == 1) return index < 0 ? 0 : size - 1;
    // The mirrors are at the centres of the outermost elements, or at their edges.
    const int64_t period = aligns_corners_ ? 2 * size - 2 : 2 * size;
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (aligns_corners_ ? 0 : 1);
  }

  void add_axis(Stencil& stencil, int64_t size, double position) const {
    if (width_ == 1) position = std::nearbyint(position);
    const int64_t low = floor_index(position);
    const double fraction = std::isinf(position) ? 0 : position - std::floor(position);
    std::array<Stencil::Tap, 4> taps{};
    size_t count = 0;
    for (int step = -(width_ - 1) / 2; step <= width_ / 2; ++step) {
      const int64_t index = padded_index(low + step, size);
      if (index < 0) continue;
      const double distance = std::abs(step - fraction);
      taps[count++] = {index, width_ == 4 ? cubic_weight(distance, -0.75) : 1 - distance};
    }
    stencil.add_axis(size, {taps.data(), count});
  }

  /// Calls `visit(stencil, start of an input plane, output element)` for every output element.
  template <class Visitor>
  void for_each_sample(Call& call, const Visitor& visit) const {
    const Shape& shape = call.input(0).shape();
    const int64_t rank = std::ssize(shape) - 2;
    const int64_t in_plane = plane_size(shape);
    const int64_t out_plane = plane_size(call.output(0).shape());
    const double* positions = pixel_positions(call);
    Stencil stencil(call, rank, width_);
    for (int64_t image = 0; image < shape[0]; ++image) {
      for (int64_t at = 0; at < out_plane; ++at, positions += rank) {
        stencil.reset();
        for (int64_t axis = 0; axis < rank; ++axis) {
          add_axis(stencil, shape[2 + axis], positions[rank - 1 - axis]);
        }
        for (int64_t plane = image * shape[1]; plane < (image + 1) * shape[1]; ++plane) {
          visit(stencil, plane * in_plane, plane * out_plane + at);
        }
      }
    }
  }

  /// It is computed in the grid's own type, because rounding decides ties for "nearest".
  template <class T>
  T in_pixels(T coordinate, int64_t pixels) const {
    const auto size = static_cast<T>(pixels);
    return aligns_corners_ ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  const double* pixel_positions(Call& call) const {
    const Shape& shape = call.input(0).shape();
    const int64_t rank = std::ssize(shape) - 2;
    auto* positions = call.scratch<double>(call.input(1).size());
    dispatch_real(call.input(1).type(), [&]<class T>() {
      const T* grid = call.read<T>(1);
      for (int64_t i = 0; i < call.input(1).size(); ++i) {
        positions[i] = in_pixels(grid[i], shape[rank + 1 - i % rank]);
      }
    });
    return positions;
  }

  template <class T>
  void blend(Call& call) const {
    const T* x = call.read<T>(0);
    T* y = call.write<T>(0);
    for_each_sample(call, [&](const Stencil& stencil, int64_t from, int64_t to) {
      y[to] = stencil.apply(x + from);
    });
  }

  /// "nearest" for the types that cannot pass through a float.
  void pick(Call& call) const {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    const Tensor zero = zero_scalar(x.type());
    for_each_sample(call, [&](const Stencil& stencil, int64_t from, int64_t to) {
      if (stencil.taps().empty()) {
        copy_elements(zero, 0, y, to, 1);
      } else {
        copy_elements(x, from + stencil.taps()[0].index, y, to, 1);
      }
    });
  }

  int width_;  ///< The taps on each axis.
  Padding padding_;
  bool aligns_corners_;
};

class AffineGrid final : public Operator {
 public:
  explicit AffineGrid(const Node& node) : aligns_corners_(node.attributes.flag("align_corners")) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& theta = rule.shape(0, 3);
    const std::optional<Dims> size = rule.elements(1);
    if (!size) return;
    const int64_t rank = std::ssize(*size) - 2;
    require(rank == 2 || rank == 3, "size must have 4 or 5 entries, but has {}", size->size());
    expect_shape(theta, "theta", {size->front(), rank, rank + 1});
    Dims shape(size->begin() + 1, size->end());
    shape.front() = theta[0];
    shape.emplace_back(rank);
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const int64_t rank = shape.back();
    const std::span<const int64_t> points(shape.data(), shape.size() - 1);
    const auto* theta = call.read<double>(0);
    dispatch_real(call.input(0).type(), [&]<class T>() {
      T* y = call.write<T>(0);
      Ints index = filled(points.size(), 0);
      do {
        const double* row = theta + index[0] * rank * (rank + 1);
        for (int64_t i = 0; i < rank; ++i, row += rank + 1) {
          double sum = row[rank];
          for (int64_t j = 0; j < rank; ++j)
            sum += row[j] * centre(index[rank - j], shape[rank - j]);
          *y++ = static_cast<T>(sum);
        }
      } while (next_index(index, points));
    });
  }

 private:
  /// The position in [-1, 1] of an element of an axis.
  double centre(int64_t index, int64_t size) const {
    if (size == 1) return 0;
    return static_cast<double>(2 * index + 1 - size) /
           static_cast<double>(aligns_corners_ ? size - 1 : size);
  }

  bool aligns_corners_;
};

const Registration kGridOperators{
    {"GridSample", make<GridSample>},
    {"AffineGrid", make<AffineGrid>},
};

}  // namespace
}  // namespace ferrule::ops
