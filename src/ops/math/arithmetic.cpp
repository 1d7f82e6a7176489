// Arithmetic on two or more broadcast inputs.
#include <cmath>

#include "base/convert.h"
#include "ops/composite.h"
#include "ops/math/elementwise.h"

namespace ferrule::ops {
namespace {

constexpr auto kAdd = [](auto a, auto b) { return wrapping_add(a, b); };
constexpr auto kSubtract = [](auto a, auto b) { return wrapping_add(a, wrapping_negate(b)); };
constexpr auto kMultiply = [](auto a, auto b) { return wrapping_multiply(a, b); };
constexpr auto kMinimum = [](auto a, auto b) { return nan_min(a, b); };
constexpr auto kMaximum = [](auto a, auto b) { return nan_max(a, b); };

/// Throws for a divisor of 0. Returns true for -1, because dividing the lowest integer by -1
/// overflows.
template <class T>
bool check_divisor(T divisor) {
  require(divisor != 0, "an integer is divided by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

constexpr auto kDivide = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (check_divisor(b)) return wrapping_negate(a);
  }
  return a / b;
};

constexpr auto kRemainder = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return check_divisor(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

constexpr auto kModulo = []<class T>(T a, T b) -> T {
  const T rest = kRemainder(a, b);
  if (rest == 0) return is_negative(b) ? wrapping_negate(T{0}) : 0;
  return is_negative(rest) == is_negative(b) ? rest : rest + b;
};

template <auto kFormula, symbolic::Formula kOnSizes>
std::unique_ptr<Operator> make_arithmetic(const Node& node) {
  return binary(node, kFormula, kOnSizes);
}

template <auto kFormula, symbolic::Formula kOnSizes = nullptr>
std::unique_ptr<Operator> make_variadic(const Node& /*node*/) {
  return folding<kNumbers>({.on_sizes = kOnSizes}, kFormula);
}

std::unique_ptr<Operator> make_mod(const Node& node) {
  const int64_t truncates = node.attributes.integer("fmod", 0);
  require(truncates == 0 || truncates == 1, "fmod must be 0 or 1, not {}", truncates);
  return truncates == 1 ? binary(node, kRemainder, symbolic::remainder)
                        : binary(node, kModulo, symbolic::modulo);
}

template <class Base, class Exponent>
Base integer_power(Base base, Exponent exponent) {
  if (is_negative(exponent)) return kDivide(Base{1}, base) * (exponent % 2 == 0 ? base : 1);
  Base result = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_multiply(base, base)) {
    if (exponent % 2 != 0) result = wrapping_multiply(result, base);
  }
  return result;
}

constexpr auto kPower = []<class Base, class Exponent>(Base base, Exponent exponent) -> Base {
  if constexpr (std::is_floating_point_v<Base>) {
    if (exponent == 2) return base * base;
    if constexpr (std::is_integral_v<Exponent>) {
      // A large exponent loses its parity as a double.
      const double magnitude = std::pow(std::abs(base), static_cast<double>(exponent));
      return static_cast<Base>(std::signbit(base) && exponent % 2 != 0 ? -magnitude : magnitude);
    } else {
      return static_cast<Base>(std::pow(base, exponent));
    }
  } else if constexpr (std::is_integral_v<Exponent>) {
    return integer_power(base, exponent);
  } else if (exponent >= 0 && exponent == std::floor(exponent)) {
    return integer_power(base, truncated<uint64_t>(exponent));
  } else {
    return truncated<Base>(std::pow(static_cast<double>(base), exponent));
  }
};

/// The exponent may be of another type than the base.
class Pow final : public Elementwise {
 public:
  explicit Pow(const Node& node) : Elementwise(ElementwiseRule::of_two(node, kNumbers, nullptr)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.type(0), kNumbers));
    require_family(rule.type(1), kNumbers);
    rule.set_shape(0, rule_.output_shape(rule));
  }

  void run(Call& call) const override {
    dispatch_number(call.input(0).type(), [&]<class Base>() {
      dispatch_number(call.input(1).type(), [&]<class Exponent>() {
        combine(call.read<Base>(0), call.input(0).shape(), call.read<Exponent>(1),
                rule_.aligned_shape(call, 1), call.write<Base>(0), call.output(0).shape(), kPower);
      });
    });
  }
};

class Mean final : public Composite {
 public:
  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    const DataType type = require_family(inputs[0]->fact.type, kFloats);
    // The sum could overflow a type with fewer bits.
    const DataType compute_type = type == DataType::Float64 ? type : DataType::Float32;
    std::vector<Variable*> terms;
    for (Variable* input : inputs) {
      if (input != nullptr) terms.push_back(add.cast(input, compute_type));
    }
    Variable* count = add.scalar(static_cast<double>(terms.size()), compute_type);
    return {add.cast(add("Div", {add("Sum", terms), count}), type)};
  }
};

const Registration kArithmeticOperators{
    {"Add", make_arithmetic<kAdd, symbolic::add>, kElementwise},
    {"Sub", make_arithmetic<kSubtract, symbolic::subtract>, kElementwise},
    {"Mul", make_arithmetic<kMultiply, symbolic::multiply>, kElementwise},
    {"Div", make_arithmetic<kDivide, symbolic::divide>, kElementwise},
    {"Mod", make_mod, kElementwise},
    {"Pow", make<Pow>, kElementwise},
    {"Min", make_variadic<kMinimum, symbolic::minimum>, kElementwise},
    {"Max", make_variadic<kMaximum, symbolic::maximum>, kElementwise},
    {"Sum", make_variadic<kAdd>, kElementwise},
    {"Mean", make<Mean>, kElementwise},
};

}  // namespace
}  // namespace ferrule::ops
