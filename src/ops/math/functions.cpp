// Mathematical functions of one element.
#include <cmath>

#include "ops/math/elementwise.h"

namespace ferrule::ops {
namespace {

template <auto kFormula, Families kFamilies = kFloats, symbolic::Formula kOnSizes = nullptr>
std::unique_ptr<Operator> make_function(const Node& /*node*/) {
  return unary<kFamilies>(kFormula, kOnSizes);
}

constexpr auto kNegate = [](auto x) { return wrapping_negate(x); };

constexpr auto kAbsolute = []<class T>(T x) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(x);
  } else {
    return is_negative(x) ? wrapping_negate(x) : x;
  }
};

constexpr auto kSign = []<class T>(T x) -> T {
  return is_nan(x) ? x : static_cast<T>((x > 0 ? 1 : 0) - (is_negative(x) ? 1 : 0));
};

// Before opset 13 it also took integers.
constexpr auto kErf = []<class T>(T x) { return static_cast<T>(std::erf(x)); };

std::unique_ptr<Operator> make_is_nan(const Node& /*node*/) {
  return unary([](auto x) { return is_nan(x); }, nullptr, /*gives_bool=*/true);
}

std::unique_ptr<Operator> make_is_inf(const Node& node) {
  const bool negative = node.attributes.flag("detect_negative", true);
  const bool positive = node.attributes.flag("detect_positive", true);
  return unary([=](auto x) { return std::isinf(x) && (x < 0 ? negative : positive); }, nullptr,
               /*gives_bool=*/true);
}

const Registration kFunctionOperators{
    {"Abs", make_function<kAbsolute, kNumbers, symbolic::absolute>, kElementwise},
    {"Neg", make_function<kNegate, kNumbers, symbolic::negate>, kElementwise},
    {"Sign", make_function<kSign, kNumbers>, kElementwise},
    {"Erf", make_function<kErf, kNumbers>, kElementwise},
    {"IsInf", make_is_inf, kElementwise},
    {"IsNaN", make_is_nan, kElementwise},
    {"Reciprocal", make_function<[](auto x) { return 1 / x; }>, kElementwise},
    {"Round", make_function<[](auto x) { return std::nearbyint(x); }>, kElementwise},
    {"Acos", make_function<[](auto x) { return std::acos(x); }>, kElementwise},
    {"Acosh", make_function<[](auto x) { return std::acosh(x); }>, kElementwise},
    {"Asin", make_function<[](auto x) { return std::asin(x); }>, kElementwise},
    {"Asinh", make_function<[](auto x) { return std::asinh(x); }>, kElementwise},
    {"Atan", make_function<[](auto x) { return std::atan(x); }>, kElementwise},
    {"Atanh", make_function<[](auto x) { return std::atanh(x); }>, kElementwise},
    {"Ceil", make_function<[](auto x) { return std::ceil(x); }>, kElementwise},
    {"Cos", make_function<[](auto x) { return std::cos(x); }>, kElementwise},
    {"Cosh", make_function<[](auto x) { return std::cosh(x); }>, kElementwise},
    {"Exp", make_function<[](auto x) { return std::exp(x); }>, kElementwise},
    {"Expm1", make_function<[](auto x) { return std::expm1(x); }>, kElementwise},
    {"Floor", make_function<[](auto x) { return std::floor(x); }>, kElementwise},
    {"Log", make_function<[](auto x) { return std::log(x); }>, kElementwise},
    {"Log1p", make_function<[](auto x) { return std::log1p(x); }>, kElementwise},
    {"Sin", make_function<[](auto x) { return std::sin(x); }>, kElementwise},
    {"Sinh", make_function<[](auto x) { return std::sinh(x); }>, kElementwise},
    {"Sqrt", make_function<[](auto x) { return std::sqrt(x); }>, kElementwise},
    {"Tan", make_function<[](auto x) { return std::tan(x); }>, kElementwise},
    {"Tanh", make_function<[](auto x) { return std::tanh(x); }>, kElementwise},
};

}  // namespace
}  // namespace ferrule::ops
