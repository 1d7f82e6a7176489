// Elementary functions of SIMD vectors. Each propagates NaN. The polynomials are minimax fits,
// evaluated by Horner's rule, and exp, sin and cos use Cody-Waite range reduction. The stated error
// bounds include float32 rounding.
#pragma once

#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {

#if HWY_ARCH_WASM
// On an x86 host these are one instruction each, while WebAssembly's usual minimum and maximum take
// eight.
FERRULE_INLINE Vector at_least(Vector x, Vector bound) {
  return {wasm_f32x4_pmax(x.raw, bound.raw)};
}
FERRULE_INLINE Vector at_most(Vector x, Vector bound) {
  return {wasm_f32x4_pmin(x.raw, bound.raw)};
}
#elif HWY_ARCH_ARM
// Highway's minimum and maximum here are the ones that drop NaN.
FERRULE_INLINE Vector at_least(Vector x, Vector bound) {
  return Vector(vmaxq_f32(x.raw, bound.raw));
}
FERRULE_INLINE Vector at_most(Vector x, Vector bound) {
  return Vector(vminq_f32(x.raw, bound.raw));
}
#else
// x86 returns the second operand of a comparison with NaN.
FERRULE_INLINE Vector at_least(Vector x, Vector bound) { return hn::Max(bound, x); }
FERRULE_INLINE Vector at_most(Vector x, Vector bound) { return hn::Min(bound, x); }
#endif
FERRULE_INLINE Vector clip(Vector x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

/// The larger, or NaN if either is.
FERRULE_INLINE Vector nan_max(Vector a, Vector b) {
  return HWY_ARCH_ARM ? at_least(a, b) : hn::IfThenElse(hn::Eq(a, a), hn::Max(a, b), a);
}
FERRULE_INLINE Vector nan_min(Vector a, Vector b) {
  return HWY_ARCH_ARM ? at_most(a, b) : hn::IfThenElse(hn::Eq(a, a), hn::Min(a, b), a);
}

/// first + x * (next + x * ...)
template <class... Rest>
FERRULE_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

constexpr float kLog2E = 1.44269504F;
/// Adding this rounds to an integer n and leaves n + 127, a float's exponent, in the low bits.
constexpr float kRounder = 0x1.8p23F + 127;

FERRULE_INLINE Vector power_from_rounded(Vector rounded) {
  const hn::RebindToSigned<Tag> integers;
  return hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(integers, rounded)));
}

/// With kPrecise, the polynomial has one more term, and its only error is rounding.
template <bool kPrecise = false>
FERRULE_INLINE Vector exp2_of_fraction(Vector x, Vector rounded) {
  if constexpr (kPrecise)
    return polynomial(x - (rounded - splat(kRounder)), 1.0F, 0.693147182F, 0.240226477F,
                      0.0555033237F, 0.00961843692F, 0.0013398875F, 0.00015353362F);
  return polynomial(x - (rounded - splat(kRounder)), 1.0F, 0.693147004F, 0.240222424F,
                    0.0555073358F, 0.00967151765F, 0.00132647424F);
}

/// 2^x for x in [-127, 128], within 3e-7 relatively; 0 below -126.5, and infinity above 127.5.
FERRULE_INLINE Vector exp2_in_range(Vector x) {
  const Vector rounded = x + splat(kRounder);
  return power_from_rounded(rounded) * exp2_of_fraction(x, rounded);
}

/// e^(x - n ln 2), for the whole number n that is nearest to x / ln 2.
FERRULE_INLINE Vector exp_of_remainder(Vector x, Vector n) {
  x = hn::NegMulAdd(n, splat(0.693359375F), x);
  x = hn::NegMulAdd(n, splat(-2.12194440e-4F), x);
  return polynomial(x, 1.0F, 0.999999702F, 0.499991506F, 0.166676357F, 0.0418979526F,
                    0.00829032436F);
}

/// e^x within 3e-7 relatively, overflow and gradual underflow included.
FERRULE_INLINE Vector exponential(Vector x) {
  x = clip(x, -104, 89);
  const Vector n = hn::MulAdd(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  const Vector half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vector other_half = n - (half - splat(kRounder)) + splat(kRounder);
  return exp_of_remainder(x, n) * power_from_rounded(half) * power_from_rounded(other_half);
}

/// 2^x for x <= 0, as exp2_in_range().
FERRULE_INLINE Vector exp2_of_negative(Vector x) { return exp2_in_range(at_least(x, splat(-127))); }

/// 1 + 2^x, the denominator of the logistic functions.
template <bool kPrecise = false>
FERRULE_INLINE Vector one_plus_exp2(Vector x) {
  x = clip(x, -127, 128);
  const Vector rounded = x + splat(kRounder);
  return hn::MulAdd(power_from_rounded(rounded), exp2_of_fraction<kPrecise>(x, rounded), splat(1));
}

/// Within 4e-7 + 1e-7 |x| relatively; 0 below -88.3.
FERRULE_INLINE Vector sigmoid(Vector x) {
  return splat(1) / one_plus_exp2<true>(x * splat(-kLog2E));
}

/// Within 5e-7 relatively.
FERRULE_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = x * x;
  const Vector near_zero = hn::MulAdd(
      polynomial(square, -0.333329469F, 0.133207232F, -0.052671738F, 0.0164374318F) * square, size,
      size);
  const Vector beyond = splat(1) - splat(2) / one_plus_exp2<true>(size * splat(2 * kLog2E));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.55F), near_zero, beyond), x);
}

/// The normal distribution's tail beyond x, for x in [0, 6], within 3e-7 absolutely.
FERRULE_INLINE Vector normal_tail(Vector x) {
  return exp2_in_range(polynomial(x, -1.0F, -1.15111625F, -0.459099889F, -0.0528416671F,
                                  0.00757277245F, -0.000529575103F, -2.3546927e-05F,
                                  5.25108999e-06F));
}

/// Within 5e-7 relatively.
FERRULE_INLINE Vector error_function(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near_zero = size * polynomial(x * x, 1.12837911F, -0.376122206F, 0.112769984F,
                                             -0.0264744554F, 0.00428177183F);
  const Vector tail = normal_tail(at_most(size * splat(1.41421356F), splat(6)));
  const Vector beyond = hn::NegMulAdd(splat(2), tail, splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.7F), near_zero, beyond), x);
}

/// Within 1e-7 absolutely plus 3e-7 relatively.
FERRULE_INLINE Vector gelu(Vector x) {
  const Vector size = at_most(hn::Abs(x), splat(6));
  return hn::NegMulAdd(size, normal_tail(size), at_least(x, zero()));
}

/// The tanh form, as x * sigmoid(2 u). Within 1e-7 absolutely plus 5e-7 relatively.
FERRULE_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kFactor = -2 * 0.797884561F * kLog2E;
  return x / one_plus_exp2(x * hn::MulAdd(x * x, splat(kFactor * 0.044715F), splat(kFactor)));
}

/// e^x - 1 for x <= 0, within 5e-7 relatively.
FERRULE_INLINE Vector exp_minus_one(Vector x) {
  const Vector near_zero = hn::MulAdd(
      polynomial(x, 0.499999315F, 0.166652933F, 0.0415769555F, 0.00807325263F, 0.00103570975F),
      x * x, x);
  return hn::IfThenElse(x > splat(-0.7F), near_zero,
                        exp2_of_negative(x * splat(kLog2E)) - splat(1));
}

/// log(1 + x) for x in [-0.5, 1], as 2 atanh(x / (2 + x)).
FERRULE_INLINE Vector log_of_one_plus(Vector x) {
  const Vector twice = x / hn::MulAdd(x, splat(0.5F), splat(1));
  const Vector square = twice * twice * splat(0.25F);
  return hn::MulAdd(
      polynomial(square, 0.333332062F, 0.200108498F, 0.139995694F, 0.140122339F) * square, twice,
      twice);
}

/// Within 3e-7 relatively.
FERRULE_INLINE Vector logarithm(Vector x) {
  const hn::RebindToSigned<Tag> integers;
  constexpr int32_t kRootOfHalf = 0x3F3504F3;
  const auto is_tiny = x < splat(__FLT_MIN__);
  const auto bits = hn::BitCast(integers, hn::IfThenElse(is_tiny, x * splat(0x1p23F), x));
  const auto power = hn::ShiftRight<23>(bits - hn::Set(integers, kRootOfHalf));
  const Vector rest = hn::BitCast(kTag, bits - hn::ShiftLeft<23>(power));
  const Vector exponent = hn::ConvertTo(kTag, power) - hn::IfThenElseZero(is_tiny, splat(23));
  const Vector result = hn::MulAdd(exponent, splat(0.693147182F), log_of_one_plus(rest - splat(1)));
  // The square root turns a negative number into NaN, and propagates NaN and infinity.
  const Vector special = hn::IfThenElse(hn::Eq(x, zero()), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > zero(), x < splat(kInfinity)), result, special);
}

/// Within 6e-7 relatively.
FERRULE_INLINE Vector softplus(Vector x) {
  return at_least(x, zero()) + log_of_one_plus(exponential(hn::Neg(hn::Abs(x))));
}

/// Within 6e-7 relatively, down to -87.
FERRULE_INLINE Vector mish(Vector x) {
  const Vector power = exponential(at_most(x, splat(20)));
  const Vector above = power * (power + splat(2));
  return x * (above / (above + splat(2)));
}

/// The sine, or the cosine, within 2e-7 absolutely.
template <bool kCosine>
FERRULE_INLINE Vector sinusoid(Vector x) {
  constexpr float kWhole = 0x1.8p23F;
  const Vector shift = splat(kCosine ? 0.5F : 0);
  const Vector rounded = hn::MulAdd(x, splat(0.318309886F), shift) + splat(kWhole);
  const Vector half_turns = rounded - splat(kWhole) - shift;
  // Pi is split into parts with so few bits that their products are exact, up to the limit below.
  Vector rest = hn::NegMulAdd(half_turns, splat(0x1.92p1F), x);
  rest = hn::NegMulAdd(half_turns, splat(0x1.fb8p-11F), rest);
  rest = hn::NegMulAdd(half_turns, splat(-0x1.5ep-22F), rest);
  rest = hn::NegMulAdd(half_turns, splat(0x1.0b4612p-33F), rest);
  const hn::RebindToSigned<Tag> integers;
  rest = hn::Xor(rest, hn::BitCast(kTag, hn::ShiftLeft<31>(hn::BitCast(integers, rounded))));
  const Vector square = rest * rest;
  const Vector result = hn::MulAdd(
      polynomial(square, -0.166666597F, 0.0083330553F, -0.000198087815F, 2.60387105e-06F) * square,
      rest, rest);

  constexpr float kLimit = 25000;
  if (__builtin_expect(hn::AllFalse(kTag, hn::Abs(x) > splat(kLimit)), 1)) return result;
  float given[kLanes];
  float results[kLanes];
  store(x, given);
  store(result, results);
  for (int i = 0; i < kLanes; ++i) {
    if (__builtin_fabsf(given[i]) <= kLimit) continue;
    results[i] = kCosine ? __builtin_cosf(given[i]) : __builtin_sinf(given[i]);
  }
  return load(results);
}

/// The part of an activation that is cheap enough to do in registers; finish() does the rest.
struct Epilogue {
  explicit Epilogue(const Activation& activation)
      : activation(activation), clips(activation.kind == Activation::Kind::Clip) {}

  FERRULE_INLINE Vector operator()(Vector x) const {
    return clips ? clip(x, activation.alpha, activation.beta) : x;
  }

  FERRULE_INLINE void finish(float* row, int64_t count, int64_t rows = 1,
                             int64_t stride = 0) const {
    if (clips || activation.kind == Activation::Kind::None) return;
    activate_rows(activation, row, row, count, rows, stride);
  }

  const Activation activation;
  const bool clips;
};

}  // namespace ferrule::cpu::FERRULE_TARGET
