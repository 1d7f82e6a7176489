// LpNormalization, MeanVarianceNormalization and LRN, which have no learned parameters.
#include <algorithm>
#include <cmath>

#include "ops/nn/checks.h"
#include "ops/nn/image_shape.h"

namespace ferrule::ops {
namespace {

class LpNormalization final : public Operator {
 public:
  explicit LpNormalization(const Node& node)
      : axis_(node.attributes.integer("axis", -1)), power_(node.attributes.integer("p", 2)) {
    require(power_ == 1 || power_ == 2, "the attribute \"p\" must be 1 or 2, not {}", power_);
  }

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    normalize_axis(axis_, rule.rank(0));
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const size_t axis = normalize_axis(axis_, shape.size());
    const int64_t inner = product(shape, axis + 1, shape.size());
    const int64_t span = shape[axis] * inner;
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      for (int64_t block = 0; block < call.input(0).size(); block += span) {
        for (int64_t i = block; i < block + inner; ++i) normalize(x + i, y + i, span, inner);
      }
    });
  }

 private:
  /// A line of zeros stays zero. Dividing by the largest magnitude first keeps the squares from
  /// overflowing.
  template <class T>
  void normalize(const T* x, T* y, int64_t end, int64_t stride) const {
    double unit = 0;
    for (int64_t i = 0; i < end; i += stride) unit = std::max<double>(unit, std::abs(x[i]));
    if (unit == 0 || std::isinf(unit)) unit = 1;
    double sum = 0;
    for (int64_t i = 0; i < end; i += stride) {
      const double scaled = std::abs(x[i] / unit);
      sum += power_ == 1 ? scaled : scaled * scaled;
    }
    const double norm = power_ == 1 ? sum : std::sqrt(sum);
    for (int64_t i = 0; i < end; i += stride) {
      y[i] = norm == 0 ? 0 : static_cast<T>(x[i] / unit / norm);
    }
  }

  int64_t axis_;
  int64_t power_;
};

class MeanVarianceNormalization final : public Operator {
 public:
  explicit MeanVarianceNormalization(const Node& node)
      : axes_(node.attributes.integers("axes")),
        epsilon_(node.attributes.real("epsilon", 1e-9F)),
        divides_(node.attributes.flag("normalize_variance", true)) {
    if (node.attributes.has("axes")) return;
    // The two flags are from the experimental version before opset 9.
    axes_ = {0, 2, 3};
    if (node.attributes.flag("across_channels")) axes_.push_back(1);
  }

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    for (const int64_t axis : axes_) normalize_axis(axis, rule.rank(0));
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    Shape reduced = axes_.empty() ? filled(shape.size(), 1) : shape;
    for (const int64_t axis : axes_) reduced[normalize_axis(axis, shape.size())] = 1;
    const int64_t groups = element_count(reduced);
    const int64_t size = call.input(0).size();
    const double count = static_cast<double>(size) / static_cast<double>(groups);

    auto* group_of = call.scratch<int64_t>(size);
    const Ints strides = broadcast_strides(reduced, shape);
    Ints index = filled(shape.size(), 0);
    for (int64_t i = 0; i < size; ++i, next_index(index, shape)) {
      group_of[i] = offset_of(index, strides);
    }
    auto* sums = call.scratch<double>(2 * groups);
    double* squares = sums + groups;
    std::fill_n(sums, 2 * groups, 0);
    const auto* x = call.read<double>(0);
    auto* y = call.write<double>(0);
    for (int64_t i = 0; i < size; ++i) sums[group_of[i]] += x[i];
    for (int64_t i = 0; i < size; ++i) {
      y[i] = x[i] - sums[group_of[i]] / count;
      squares[group_of[i]] += y[i] * y[i];
    }
    if (!divides_) return;
    for (int64_t i = 0; i < size; ++i) y[i] /= std::sqrt(squares[group_of[i]] / count) + epsilon_;
  }

 private:
  std::vector<int64_t> axes_;
  double epsilon_;
  bool divides_;
};

class LocalResponseNormalization final : public Operator {
 public:
  explicit LocalResponseNormalization(const Node& node)
      : size_(count_attribute(node, "size")),
        alpha_(node.attributes.real("alpha", 1e-4F) / static_cast<double>(size_)),
        beta_(node.attributes.real("beta", 0.75F)),
        bias_(node.attributes.real("bias", 1)) {}

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    image_shape(rule, 0, 0);
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t plane = plane_size(shape);
    auto* sums = call.scratch<double>(plane);
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      for (int64_t at = 0; at < shape[0] * shape[1]; ++at, x += plane, y += plane) {
        const int64_t before = std::min(at % shape[1], (size_ - 1) / 2);
        const int64_t after = std::min(shape[1] - 1 - at % shape[1], size_ / 2);
        std::fill_n(sums, plane, 0);
        for (const T* from = x - before * plane; from <= x + after * plane; from += plane) {
          for (int64_t i = 0; i < plane; ++i) sums[i] += static_cast<double>(from[i]) * from[i];
        }
        for (int64_t i = 0; i < plane; ++i) {
          y[i] = x[i] * std::pow(static_cast<T>(bias_ + alpha_ * sums[i]), static_cast<T>(-beta_));
        }
      }
    });
  }

 private:
  int64_t size_;
  double alpha_;
  double beta_;
  double bias_;
};

const Registration kAxisNormalizationOperators{
    {"LpNormalization", make<LpNormalization>},
    {"MeanVarianceNormalization", make<MeanVarianceNormalization>},
    {"LRN", make<LocalResponseNormalization>},
};

}  // namespace
}  // namespace ferrule::ops
