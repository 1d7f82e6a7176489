// The random operators and Dropout. A node with a `seed` gives the same numbers on every run.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <random>
#include <utility>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/composite.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

using Seed = std::optional<uint32_t>;

/// The numbers of std::mt19937, several times as fast: they are made a block at a time, without the
/// branch that the standard library mispredicts for every other one.
class MersenneTwister {
 public:
  explicit MersenneTwister(uint32_t seed) {
    for (uint32_t i = 0; i < kSize; ++i, seed = 1812433253 * (seed ^ seed >> 30) + i)
      state_[i] = seed;
  }

  /// In [0, 1), with 53 bits from two numbers.
  double uniform() {
    if (next_ == block_.size()) refill();
    return block_[next_++];
  }

 private:
  static constexpr uint32_t kSize = 624;
  static constexpr uint32_t kShift = 397;

  void refill() {
    const auto twist = [&](size_t at, size_t next, size_t far) {
      const uint32_t bits = (state_[at] & 0x80000000) | (state_[next] & 0x7FFFFFFF);
      state_[at] = state_[far] ^ bits >> 1 ^ (-(bits & 1) & 0x9908B0DF);
    };
    for (size_t i = 0; i < kSize - kShift; ++i) twist(i, i + 1, i + kShift);
    for (size_t i = kSize - kShift; i < kSize - 1; ++i) twist(i, i + 1, i + kShift - kSize);
    twist(kSize - 1, 0, kShift - 1);
    const auto tempered = [](uint32_t bits) {
      bits ^= bits >> 11;
      bits ^= bits << 7 & 0x9D2C5680;
      bits ^= bits << 15 & 0xEFC60000;
      return bits ^ bits >> 18;
    };
    for (size_t i = 0; i < block_.size(); ++i) {
      const auto high = static_cast<int32_t>(tempered(state_[2 * i]) >> 5);
      const auto low = static_cast<int32_t>(tempered(state_[2 * i + 1]) >> 6);
      block_[i] = high * 0x1p-27 + low * 0x1p-53;
    }
    next_ = 0;
  }

  std::array<uint32_t, kSize> state_{};
  std::array<double, kSize / 2> block_{};
  size_t next_ = block_.size();
};

/// The standard library's distributions differ between platforms, so these are implemented here.
/// They are those of NumPy's RandomState, with which ONNX's tests of Dropout were made.
class RandomStream {
 public:
  explicit RandomStream(Seed seed) : bits_(seed ? *seed : std::random_device()()) {}

  double uniform() { return bits_.uniform(); }

  /// By Marsaglia's polar method, which makes two at a time.
  double normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    while (true) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = x * factor;
      return y * factor;
    }
  }

 private:
  MersenneTwister bits_;
  std::optional<double> spare_;
};

Seed real_seed(const Node& node) {
  if (!node.attributes.has("seed")) return std::nullopt;
  return std::bit_cast<uint32_t>(node.attributes.real("seed"));
}

/// The attribute `dtype`, or `fallback`.
DataType random_type(const Node& node, Families families, DataType fallback) {
  if (!node.attributes.has("dtype")) return fallback;
  return require_family(data_type_from_number(node.attributes.integer("dtype")), families);
}

enum class Distribution : uint8_t { Uniform, Normal };

/// RandomUniform and RandomNormal. With `is_like`, the variants that copy an input's shape.
class Random final : public Operator {
 public:
  Random(const Node& node, Distribution distribution, bool is_like)
      : is_normal_(distribution == Distribution::Normal),
        is_like_(is_like),
        type_(random_type(node, kFloats, is_like ? DataType::Undefined : DataType::Float32)),
        shape_(node.attributes.integers("shape")),
        seed_(real_seed(node)),
        shift_(node.attributes.real(is_normal_ ? "mean" : "low", 0)),
        scale_(is_normal_ ? node.attributes.real("scale", 1)
                          : node.attributes.real("high", 1) - shift_) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, type_ == DataType::Undefined ? require_family(rule.type(0), kFloats) : type_);
    rule.set_shape(0, is_like_ ? rule.shape(0) : ir::to_dims(shape_));
  }

  void run(Call& call) const override {
    RandomStream stream(seed_);
    const std::span y(call.write<double>(0), call.output(0).size());
    for (double& value : y) {
      value = shift_ + scale_ * (is_normal_ ? stream.normal() : stream.uniform());
    }
    if (!is_normal_ && scale_ > 0) redraw_outliers(y, call.output(0).type(), stream);
  }

 private:
  /// Rounding to the output's type may take a value below the range, or to the bound that it
  /// excludes.
  void redraw_outliers(std::span<double> y, DataType type, RandomStream& stream) const {
    // No type rounds a value this far.
    const auto slack = [](double bound) { return std::abs(bound) / 128 + 1e-7; };
    const double high = shift_ + scale_;
    const auto is_outside = [&, above = shift_ + slack(shift_),
                             below = high - slack(high)](double value) {
      if (value > above && value < below) return false;
      double stored = 0;
      convert(&value, DataType::Float64, &stored, type, 1);
      convert(&stored, type, &value, DataType::Float64, 1);
      return value < shift_ || value >= high;
    };
    // Limit the retries, because every value in the range may round to one outside it.
    constexpr int kMostDraws = 16;
    for (double& value : y) {
      for (int draw = 0; draw < kMostDraws && is_outside(value); ++draw) {
        value = shift_ + scale_ * stream.uniform();
      }
    }
  }

  bool is_normal_;
  bool is_like_;
  DataType type_;  ///< Undefined means the input's type.
  std::vector<int64_t> shape_;
  Seed seed_;
  double shift_;
  double scale_;
};

class Bernoulli final : public Operator {
 public:
  explicit Bernoulli(const Node& node)
      : type_(random_type(node, kNumbersAndBools, DataType::Undefined)), seed_(real_seed(node)) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kFloats);
    rule.set_type(0, type_ == DataType::Undefined ? rule.type(0) : type_);
    rule.set_shape(0, rule.shape(0));
  }

  void run(Call& call) const override {
    RandomStream stream(seed_);
    const auto* chances = call.read<double>(0);
    bool* y = call.write<bool>(0);
    const int64_t count = call.input(0).size();
    for (int64_t i = 0; i < count; ++i) y[i] = stream.uniform() < chances[i];
  }

 private:
  DataType type_;  ///< Undefined means the input's type.
  Seed seed_;
};

class Multinomial final : public Operator {
 public:
  explicit Multinomial(const Node& node)
      : type_(random_type(node, kIntegers, DataType::Int32)),
        samples_(node.attributes.integer("sample_size", 1)),
        seed_(real_seed(node)) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kFloats);
    rule.set_type(0, type_);
    rule.set_shape(0, {rule.shape(0, 2)[0], samples_});
  }

  void run(Call& call) const override {
    const int64_t classes = call.input(0).shape()[1];
    require(classes > 0, "there are no classes to choose from");
    RandomStream stream(seed_);
    const auto* logits = call.read<double>(0);
    auto* y = call.write<int64_t>(0);
    auto* bounds = call.scratch<double>(classes);
    for (int64_t row = 0; row < call.input(0).shape()[0]; ++row, logits += classes) {
      const double largest = *std::max_element(logits, logits + classes);
      double total = 0;
      for (int64_t i = 0; i < classes; ++i) bounds[i] = total += std::exp(logits[i] - largest);
      require(std::isfinite(total), "row {} has no finite probabilities", row);
      for (int64_t i = 0; i < samples_; ++i) {
        *y++ = std::upper_bound(bounds, bounds + classes - 1, stream.uniform() * total) - bounds;
      }
    }
  }

 private:
  DataType type_;
  int64_t samples_;
  Seed seed_;
};

/// Outside training mode this decomposes to a copy, which is no longer random.
class Dropout final : public Composite {
 public:
  explicit Dropout(const Node& node)
      : has_bool_mask_(node.opset >= 10), wants_mask_(node.output(1) != nullptr) {
    if (node.attributes.has("seed")) seed_ = static_cast<uint32_t>(node.attributes.integer("seed"));
  }

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    if (inputs[2] != nullptr) {
      const ir::ConstantPtr& training = inputs[2]->fact.constant;
      if (!training || element_as<bool>(training->tensor())) return {};
    }
    std::vector<Variable*> outputs{add("Identity", {inputs[0]})};
    if (wants_mask_) {
      Variable* one = add.scalar(1, has_bool_mask_ ? DataType::Bool : inputs[0]->fact.type);
      outputs.push_back(add("Expand", {one, add("Shape", {inputs[0]})}));
    }
    return outputs;
  }

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kFloats);
    rule.set_like(0, 0);
    rule.set_like(1, 0);
    if (has_bool_mask_) rule.set_type(1, DataType::Bool);
  }

  void run(Call& call) const override {
    const bool is_training = call.has(2) && element_as<bool>(call.input(2));
    double ratio = 0;
    if (is_training) ratio = call.has(1) ? element_as<double>(call.input(1)) : 0.5;
    require(ratio >= 0 && ratio < 1, "the ratio must be in [0, 1), not {}", ratio);
    const int64_t count = call.input(0).size();
    bool* mask = call.wants(1) ? call.write<bool>(1) : call.scratch<bool>(count);
    if (ratio == 0) {
      std::fill_n(mask, count, true);
      return call.set(0, call.value(0));
    }
    RandomStream stream(seed_);
    const auto* x = call.read<double>(0);
    auto* y = call.write<double>(0);
    // A table spares a branch that no CPU could predict.
    const std::array<double, 2> factors{0, 1 / (1 - ratio)};
    for (int64_t i = 0; i < count; ++i) {
      mask[i] = stream.uniform() >= ratio;
      y[i] = x[i] * factors[mask[i] ? 1 : 0];
    }
  }

  double flops(Inference& /*rule*/) const override { return 0; }

 private:
  bool has_bool_mask_;
  bool wants_mask_;
  Seed seed_;
};

const Registration kRandomOperators{
    {"RandomUniform", make<Random, Distribution::Uniform, false>, kRandom},
    {"RandomUniformLike", make<Random, Distribution::Uniform, true>, kRandom},
    {"RandomNormal", make<Random, Distribution::Normal, false>, kRandom},
    {"RandomNormalLike", make<Random, Distribution::Normal, true>, kRandom},
    {"Bernoulli", make<Bernoulli>, kRandom},
    {"Multinomial", make<Multinomial>, kRandom},
    {"Dropout", make<Dropout>, kRandom},
};

}  // namespace
}  // namespace ferrule::ops
