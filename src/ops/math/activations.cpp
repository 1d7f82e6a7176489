// Activation functions.
#include <cmath>
#include <limits>
#include <numbers>

#include "base/convert.h"
#include "ops/math/elementwise.h"

namespace ferrule::ops {
namespace {

template <class T>
T logistic(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
T softplus(T x) {
  return nan_max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

template <class T>
T clip(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return high < raised ? high : raised;
}

std::unique_ptr<Operator> make_relu(const Node& /*node*/) {
  return unary<kNumbers>([]<class T>(T x) { return is_negative(x) ? T{0} : x; });
}

std::unique_ptr<Operator> make_leaky_relu(const Node& node) {
  const float alpha = node.attributes.real("alpha", 0.01F);
  return unary([=](auto x) { return x < 0 ? alpha * x : x; });
}

std::unique_ptr<Operator> make_thresholded_relu(const Node& node) {
  const float alpha = node.attributes.real("alpha", 1);
  return unary([=](auto x) { return x > alpha ? x : 0; });  // The specification makes NaN 0.
}

std::unique_ptr<Operator> make_elu(const Node& node) {
  const float alpha = node.attributes.real("alpha", 1);
  return unary([=](auto x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

std::unique_ptr<Operator> make_selu(const Node& node) {
  const float alpha = node.attributes.real("alpha", node.opset < 6 ? 1.6732F : 1.67326319F);
  const float gamma = node.attributes.real("gamma", node.opset < 6 ? 1.0507F : 1.05070102F);
  return unary([=](auto x) { return gamma * (x > 0 ? x : alpha * std::expm1(x)); });
}

std::unique_ptr<Operator> make_celu(const Node& node) {
  const float alpha = node.attributes.real("alpha", 1);
  require(alpha != 0, "alpha must not be 0");
  return unary([=](auto x) { return x > 0 ? x : alpha * std::expm1(x / alpha); });
}

std::unique_ptr<Operator> make_sigmoid(const Node& /*node*/) {
  return unary([](auto x) { return logistic(x); });
}

std::unique_ptr<Operator> make_hard_sigmoid(const Node& node) {
  const float alpha = node.attributes.real("alpha", 0.2F);
  const float beta = node.attributes.real("beta", 0.5F);
  return unary([=]<class T>(T x) { return clip<T>(alpha * x + beta, 0, 1); });
}

std::unique_ptr<Operator> make_swish(const Node& node) {
  const float alpha = node.attributes.real("alpha", 1);
  return unary([=](auto x) { return x * logistic(alpha * x); });
}

std::unique_ptr<Operator> make_hard_swish(const Node& /*node*/) {
  return unary([]<class T>(T x) { return x * clip<T>(x * (T{1} / 6) + T{0.5}, 0, 1); });
}

std::unique_ptr<Operator> make_gelu(const Node& node) {
  using std::numbers::inv_sqrtpi_v;
  using std::numbers::sqrt2_v;
  // Both formulas avoid 1 + f(x), which suffers cancellation for negative x.
  if (node.attributes.choice("approximate", {"none", "tanh"}) == 0) {
    return unary([]<class T>(T x) {
      const T share = std::erfc(-x / sqrt2_v<T>) / 2;
      // Return the limit, -0, explicitly: minus infinity times 0 would be NaN.
      return share == 0 ? -share : x * share;
    });
  }
  return unary([]<class T>(T x) {
    constexpr T kCubic = 0.044715;
    return x * logistic(2 * sqrt2_v<T> * inv_sqrtpi_v<T> * (x + kCubic * x * x * x));
  });
}

std::unique_ptr<Operator> make_softplus(const Node& /*node*/) {
  return unary([](auto x) { return softplus(x); });
}

std::unique_ptr<Operator> make_mish(const Node& /*node*/) {
  return unary([](auto x) { return x * std::tanh(softplus(x)); });
}

std::unique_ptr<Operator> make_softsign(const Node& /*node*/) {
  return unary([](auto x) { return x / (1 + std::abs(x)); });
}

/// x + shift, which for an integer x is rounded toward zero.
template <class T>
T shifted(T x, float shift) {
  if constexpr (std::is_floating_point_v<T>) {
    return x + shift;
  } else {
    const T sum = wrapping_add(x, static_cast<T>(truncated<int64_t>(std::floor(shift))));
    return is_negative(sum) && shift != std::floor(shift) ? sum + 1 : sum;
  }
}

std::unique_ptr<Operator> make_shrink(const Node& node) {
  const float bias = node.attributes.real("bias", 0);
  const double limit = node.attributes.real("lambd", 0.5F);
  return unary<kNumbers>([=]<class T>(T x) -> T {  // The specification makes NaN 0.
    if (static_cast<double>(x) < -limit) return shifted(x, bias);
    return static_cast<double>(x) > limit ? shifted(x, -bias) : 0;
  });
}

std::unique_ptr<Operator> make_prelu(const Node& node) {
  // Before opset 7 there was one slope for each channel.
  return folding<kNumbers>(
      {.input_count = 2, .per_channel = node.opset < 7},
      [](auto x, auto slope) { return is_negative(x) ? wrapping_multiply(x, slope) : x; });
}

class Clip final : public Operator {
 public:
  explicit Clip(const Node& node) {
    if (node.opset >= 11) return;
    low_ = node.attributes.real("min", std::numeric_limits<float>::lowest());
    high_ = node.attributes.real("max", std::numeric_limits<float>::max());
  }

  void infer(Inference& rule) const override {
    require_family(rule.common_type(), kNumbers);
    rule.set_like(0, 0);
    for (const size_t bound : {1, 2}) {
      if (!rule.has(bound)) continue;
      require(!differs(ir::product(rule.shape(bound)), 1),
              "its bounds must be scalars, but one has the shape {}", rule.shape(bound));
    }
  }

  void run(Call& call) const override {
    dispatch_number(call.input(0).type(), [&]<class T>() {
      const T low = call.has(1) ? *call.read<T>(1) : bound<T>(low_);
      const T high = call.has(2) ? *call.read<T>(2) : bound<T>(high_);
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      for (int64_t i = 0, count = call.input(0).size(); i < count; ++i)
        y[i] = clip(x[i], low, high);
    });
  }

 private:
  template <class T>
  static T bound(float value) {
    if constexpr (std::is_floating_point_v<T>) {
      return value;
    } else {
      return truncated<T>(std::is_unsigned_v<T> ? nan_max(value, 0.0F) : value);
    }
  }

  float low_ = -std::numeric_limits<float>::infinity();
  float high_ = std::numeric_limits<float>::infinity();
};

const Registration kActivationOperators{
    {"Celu", make_celu, kElementwise},
    {"Clip", make<Clip>, kElementwise},
    {"Elu", make_elu, kElementwise},
    {"Gelu", make_gelu, kElementwise},
    {"HardSigmoid", make_hard_sigmoid, kElementwise},
    {"HardSwish", make_hard_swish, kElementwise},
    {"LeakyRelu", make_leaky_relu, kElementwise},
    {"Mish", make_mish, kElementwise},
    {"PRelu", make_prelu, kElementwise},
    {"Relu", make_relu, kElementwise},
    {"Selu", make_selu, kElementwise},
    {"Shrink", make_shrink, kElementwise},
    {"Sigmoid", make_sigmoid, kElementwise},
    {"Softplus", make_softplus, kElementwise},
    {"Softsign", make_softsign, kElementwise},
    {"Swish", make_swish, kElementwise},
    {"ThresholdedRelu", make_thresholded_relu, kElementwise},
};

}  // namespace
}  // namespace ferrule::ops
