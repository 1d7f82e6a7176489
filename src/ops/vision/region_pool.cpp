// RoiAlign and MaxRoiPool, which pool regions of interest to a fixed size.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/nn/checks.h"
#include "ops/nn/image_shape.h"
#include "ops/vision/sampler.h"

namespace ferrule::ops {
namespace {

void check_image_index(int64_t image, int64_t batch) {
  require(image >= 0 && image < batch, "the batch index {} is out of range for {} images", image,
          batch);
}

/// The samples of one bin along one axis.
template <class T>
struct BinSamples {
  T start;
  T step;
  /// Those in [first, last) lie on the image; the others count as zeros.
  int64_t first;
  int64_t last;

  T position(int64_t i) const { return start + (static_cast<T>(i) + T{0.5}) * step; }
};

/// One axis of a region, cut into bins.
template <class T>
class RegionAxis {
 public:
  RegionAxis(T start, T length, int64_t bins, int64_t samples, int64_t size)
      : start_(start), bin_(length / static_cast<T>(bins)), samples_(samples), size_(size) {
    require(std::abs(bin_) < kLargestBin && std::isfinite(start),
            "a region that starts at {} and is {} long cannot be pooled", start, length);
    if (samples <= 0) samples_ = std::max<int64_t>(static_cast<int64_t>(std::ceil(bin_)), 0);
  }

  int64_t samples() const { return samples_; }

  BinSamples<T> bin(int64_t index) const {
    BinSamples<T> bin{start_ + static_cast<T>(index) * bin_,
                      bin_ / static_cast<T>(std::max<int64_t>(samples_, 1)), 0, samples_};
    const auto is_off = [&](int64_t i) {
      return size_ == 0 || bin.position(i) < -1 || bin.position(i) > static_cast<T>(size_);
    };
    while (bin.first < bin.last && is_off(bin.first)) ++bin.first;
    while (bin.first < bin.last && is_off(bin.last - 1)) --bin.last;
    return bin;
  }

  void add_to(Stencil& stencil, T position) const {
    const double at = std::clamp<double>(position, 0, static_cast<double>(size_ - 1));
    const auto low = static_cast<int64_t>(at);
    const double fraction = at - static_cast<double>(low);
    const Stencil::Tap taps[] = {{low, 1 - fraction}, {std::min(low + 1, size_ - 1), fraction}};
    stencil.add_axis(size_, taps);
  }

 private:
  static constexpr T kLargestBin = 1 << 24;

  T start_;
  T bin_;
  int64_t samples_;
  int64_t size_;
};

class RoiAlign final : public Operator, public Sampler {
 public:
  explicit RoiAlign(const Node& node)
      : takes_largest_(node.attributes.choice("mode", {"avg", "max"}) == 1),
        is_half_pixel_(node.opset >= 16 &&
                       node.attributes.choice("coordinate_transformation_mode",
                                              {"half_pixel", "output_half_pixel"}) == 0),
        height_(count_attribute(node, "output_height", 1)),
        width_(count_attribute(node, "output_width", 1)),
        samples_(node.attributes.integer("sampling_ratio", 0)),
        scale_(node.attributes.real("spatial_scale", 1)) {
    require(samples_ <= 1024, "a sampling_ratio of {} is too large; the most is 1024", samples_);
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type(0, 2));
    const Dim& count = rule.shape(1, 2)[0];
    expect_shape(rule.shape(1), "the regions", {count, 4});
    expect_shape(rule.shape(2), "the batch indices", {count});
    rule.set_shape(0, {count, rule.shape(0, 4)[1], height_, width_});
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() { run_as<T>(call); });
  }

  bool is_weighted_sum() const override { return !takes_largest_ && samples_ <= 16; }

  int64_t image_of(const Inputs& inputs, int64_t group) const override {
    check_image_index(inputs.images[group], inputs.x[0]);
    return inputs.images[group];
  }

  float add_taps(const Inputs& inputs, int64_t group, int64_t position,
                 std::vector<Stencil::Tap>& taps) const override {
    const float* box = inputs.points + 4 * group;
    const RegionAxis<float> down = axis(box[1], box[3], height_, inputs.x[2]);
    const RegionAxis<float> across = axis(box[0], box[2], width_, inputs.x[3]);
    std::array<Stencil::Tap, 4> room{};
    Stencil stencil(room.data());
    for_each_sample(down, across, position, stencil, [&] { stencil.append_to(taps); });
    return static_cast<float>(std::max<int64_t>(down.samples() * across.samples(), 1));
  }

 private:
  /// Sets `stencil` to each sample of a bin that lies on the image, and calls `visit`. Returns how
  /// many there are.
  template <class T, class Visitor>
  int64_t for_each_sample(const RegionAxis<T>& down, const RegionAxis<T>& across, int64_t bin,
                          Stencil& stencil, const Visitor& visit) const {
    const BinSamples<T> rows = down.bin(bin / width_);
    const BinSamples<T> columns = across.bin(bin % width_);
    for (int64_t row = rows.first; row < rows.last; ++row) {
      for (int64_t column = columns.first; column < columns.last; ++column) {
        stencil.reset();
        down.add_to(stencil, rows.position(row));
        across.add_to(stencil, columns.position(column));
        visit();
      }
    }
    return (rows.last - rows.first) * (columns.last - columns.first);
  }

  template <class T>
  RegionAxis<T> axis(T from, T to, int64_t bins, int64_t size) const {
    const T shift = is_half_pixel_ ? 0.5 : 0;
    const T start = from * scale_ - shift;
    const T length = to * scale_ - shift - start;
    return {start, is_half_pixel_ ? length : std::max<T>(length, 1), bins, samples_, size};
  }

  /// The mode "max" takes the largest of the weighted corners, not of the interpolated values.
  template <class T>
  double accumulate(double total, const Stencil& stencil, const T* plane) const {
    if (!takes_largest_) return total + stencil.apply(plane);
    for (const auto& tap : stencil.taps()) total = std::max(total, plane[tap.index] * tap.weight);
    return total;
  }

  template <class T>
  void run_as(Call& call) const {
    const Shape& shape = call.input(0).shape();
    const int64_t channels = shape[1];
    const int64_t plane = plane_size(shape);
    const int64_t bins = height_ * width_;
    const T* x = call.read<T>(0);
    const T* box = call.read<T>(1);
    const auto* images = call.read<int64_t>(2);
    T* y = call.write<T>(0);
    auto* totals = call.scratch<double>(channels);
    Stencil stencil(call, 2, 2);
    for (int64_t region = 0; region < call.input(2).size(); ++region, box += 4) {
      check_image_index(images[region], shape[0]);
      const T* image = x + images[region] * channels * plane;
      const RegionAxis<T> down = axis(box[1], box[3], height_, shape[2]);
      const RegionAxis<T> across = axis(box[0], box[2], width_, shape[3]);
      const int64_t count = std::max<int64_t>(down.samples() * across.samples(), 1);
      for (int64_t bin = 0; bin < bins; ++bin) {
        std::fill_n(totals, channels, takes_largest_ ? -HUGE_VAL : 0);
        const int64_t inside = for_each_sample(down, across, bin, stencil, [&] {
          for (int64_t c = 0; c < channels; ++c) {
            totals[c] = accumulate(totals[c], stencil, image + c * plane);
          }
        });
        for (int64_t c = 0; c < channels; ++c) {
          if (takes_largest_ && inside < count) totals[c] = std::max(totals[c], 0.0);
          y[(region * channels + c) * bins + bin] =
              static_cast<T>(takes_largest_ ? totals[c] : totals[c] / static_cast<double>(count));
        }
      }
    }
  }

  bool takes_largest_;
  bool is_half_pixel_;
  int64_t height_;
  int64_t width_;
  int64_t samples_;  ///< On each axis of a bin; 0 for about one in each pixel.
  float scale_;
};

class MaxRoiPool final : public Operator {
 public:
  explicit MaxRoiPool(const Node& node)
      : bins_(node.attributes.integers("pooled_shape")),
        scale_(node.attributes.real("spatial_scale", 1)) {
    require(bins_.size() == 2 && bins_[0] > 0 && bins_[1] > 0,
            "pooled_shape must be a positive height and width, but is {}", bins_);
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    const Dim& count = rule.shape(1, 2)[0];
    expect_shape(rule.shape(1), "the regions", {count, 5});
    rule.set_shape(0, {count, rule.shape(0, 4)[1], bins_[0], bins_[1]});
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const auto* box = call.read<float>(1);
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      for (int64_t region = 0; region < call.input(1).shape()[0]; ++region, box += 5) {
        const int64_t image = floor_index(box[0]);
        check_image_index(image, shape[0]);
        for (int64_t c = 0; c < shape[1]; ++c) {
          const T* plane = x + (image * shape[1] + c) * plane_size(shape);
          for (int64_t bin = 0; bin < bins_[0] * bins_[1]; ++bin) {
            const Range rows = range(box[2], box[4], bin / bins_[1], bins_[0], shape[2]);
            const Range columns = range(box[1], box[3], bin % bins_[1], bins_[1], shape[3]);
            *y++ = largest(plane, shape[3], rows, columns);
          }
        }
      }
    });
  }

 private:
  using Range = std::pair<int64_t, int64_t>;

  /// The pixels of one bin along one axis. A region includes both its ends.
  Range range(float from, float to, int64_t bin, int64_t bins, int64_t size) const {
    const float start = std::round(from * scale_);
    const float step =
        std::max(std::round(to * scale_) - start + 1, 1.0F) / static_cast<float>(bins);
    const auto clamped = [&](float at) { return std::clamp<int64_t>(floor_index(at), 0, size); };
    return {clamped(start + std::floor(static_cast<float>(bin) * step)),
            clamped(start + std::ceil(static_cast<float>(bin + 1) * step))};
  }

  template <class T>
  static T largest(const T* plane, int64_t width, Range rows, Range columns) {
    if (rows.first >= rows.second || columns.first >= columns.second) return 0;
    T best = std::numeric_limits<T>::lowest();
    for (int64_t row = rows.first; row < rows.second; ++row) {
      const T* line = plane + row * width;
      best = std::max(best, *std::max_element(line + columns.first, line + columns.second));
    }
    return best;
  }

  Shape bins_;
  float scale_;
};

const Registration kRegionPoolOperators{
    {"RoiAlign", make<RoiAlign>},
    {"MaxRoiPool", make<MaxRoiPool>},
};

}  // namespace
}  // namespace ferrule::ops
