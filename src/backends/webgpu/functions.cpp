// WGSL promises less than IEEE 754 and C's library do. A shader may assume that no value is NaN or
// infinite, so those are recognised by their bits. Its conversions may round either way, its
// division is inexact, and its sine may be wrong in the fourth digit. These functions make up for
// it.
#include "backends/webgpu/functions.h"

#include <algorithm>

namespace ferrule::webgpu {
namespace {

// Each function calls only those above it.
constexpr std::string_view kFunctions[] = {
    // Floats as bits. A constant expression may not be infinite, but a function's result may.
    "fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }",
    "fn infinity() -> f32 { return from_bits(0x7f800000u); }",
    "fn not_a_number() -> f32 { return from_bits(0x7fc00000u); }",
    "fn lowest() -> f32 { return from_bits(0xff7fffffu); }",
    "fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }",
    "fn sign_bit(x: f32) -> u32 { return bitcast<u32>(x) & 0x80000000u; }",
    "fn with_sign(x: f32, bit: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ bit); }",
    "fn is_nan(x: f32) -> bool { return magnitude(x) > 0x7f800000u; }",
    "fn is_finite(x: f32) -> bool { return magnitude(x) < 0x7f800000u; }",
    "fn keep_nan(x: f32, y: f32) -> f32 { return select(y, x, is_nan(x)); }",
    // An int64 with the same order as the float, in which the two zeros are equal.
    R"(fn float_order(x: f32) -> vec2u {
  return vec2u(0u, select(magnitude(x), 0u - magnitude(x), sign_bit(x) != 0u));
})",

    // 16-bit floats, rounded to the nearest and to even.
    "fn from_f16(pair: u32) -> vec2f { return unpack2x16float(pair); }",
    R"(fn from_bf16(pair: u32) -> vec2f {
  return bitcast<vec2f>(vec2u(pair << 16u, pair & 0xffff0000u));
})",
    R"(fn to_f16(x: f32) -> u32 {
  let m = magnitude(x);
  var bits = min((m - 0x38000000u + 0xfffu + ((m >> 13u) & 1u)) >> 13u, 0x7c00u);
  if (m < 0x38800000u) { bits = u32(round(abs(x) * 16777216.0)); }
  return select(bits, 0x7e00u, is_nan(x)) | (sign_bit(x) >> 16u);
})",
    R"(fn to_bf16(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, is_nan(x));
})",

    // int64, as its low and high words.
    R"(fn add_64(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
})",
    "fn negate_64(a: vec2u) -> vec2u { return add_64(~a, vec2u(1u, 0u)); }",
    R"(fn less_64(a: vec2u, b: vec2u) -> bool {
  return select(bitcast<i32>(a.y) < bitcast<i32>(b.y), a.x < b.x, a.y == b.y);
})",
    R"(fn multiply_32(a: u32, b: u32) -> vec2u {
  let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return vec2u(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u));
})",
    R"(fn multiply_64(a: vec2u, b: vec2u) -> vec2u {
  return multiply_32(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x);
})",
    R"(fn to_float(a: vec2u) -> f32 {
  var m = select(a, negate_64(a), a.y >= 0x80000000u);
  if ((m.x | m.y) == 0u) { return 0.0; }
  var exponent = 189u;
  if (m.y == 0u) { m = vec2u(0u, m.x); exponent = 157u; }
  let zeros = countLeadingZeros(m.y);
  let top = (m.y << zeros) | ((m.x >> 1u) >> (31u - zeros)) | min(m.x << zeros, 1u);
  let up = u32((top & 0xffu) + ((top >> 8u) & 1u) > 0x80u);
  return bitcast<f32>((((exponent - zeros) << 23u) + (top >> 8u) + up) | (a.y & 0x80000000u));
})",
    // ONNX leaves a number beyond the integer's range undefined.
    R"(fn to_whole(x: f32) -> vec2u {
  let size = bitcast<f32>(select(min(magnitude(x), 0x5effffffu), 0u, is_nan(x)));
  let high = floor(size * 0x1p-32f);
  let m = vec2u(u32(size - high * 0x1p32f), u32(high));
  return select(m, negate_64(m), sign_bit(x) != 0u);
})",

    "fn larger(a: f32, b: f32) -> f32 { return keep_nan(a, keep_nan(b, max(a, b))); }",
    "fn smaller(a: f32, b: f32) -> f32 { return keep_nan(a, keep_nan(b, min(a, b))); }",
    "fn clip(x: f32, low: f32, high: f32) -> f32 { return keep_nan(x, min(max(x, low), high)); }",
    // A result that is a few units in the last place from a short number, which is the exact one,
    // becomes that number. Otherwise 6 / 3 could be floored to 1.
    "fn shortened(x: f32) -> f32 { return bitcast<f32>((bitcast<u32>(x) + 4u) & 0xfffffff8u); }",
    R"(fn quotient(a: f32, b: f32) -> f32 {
  let q = a / b;
  let near = shortened(q);
  return select(q, near, is_finite(q) && is_finite(near) && near * b == a);
})",
    R"(fn root(x: f32) -> f32 {
  let r = sqrt(x);
  let near = shortened(r);
  return select(select(r, near, is_finite(r) && near * near == x), not_a_number(), x < 0.0);
})",
    R"(fn exponential(x: f32) -> f32 {
  return keep_nan(x, select(select(exp(x), 0.0, x < -104.0), infinity(), x > 88.72284));
})",
    R"(fn exp_minus_one(x: f32) -> f32 {
  let tail = 1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040));
  let series = 1.0 + x * (0.5 + x * (1.0 / 6 + x * tail));
  return keep_nan(x, select(exponential(x) - 1.0, x * series, abs(x) < 0.4));
})",
    // log(1 + x) = 2 atanh(x / (2 + x)), for x from -0.3 to 1.
    R"(fn log_one_plus(x: f32) -> f32 {
  let s = x / (2.0 + x);
  let t = s * s;
  let tail = 1.0 / 7 + t * (1.0 / 9 + t * (1.0 / 11 + t / 13));
  return 2.0 * s * (1.0 + t * (1.0 / 3 + t * (0.2 + t * tail)));
})",
    R"(fn logarithm(x: f32) -> f32 {
  if (magnitude(x) == 0u) { return -infinity(); }
  if (sign_bit(x) != 0u) { return not_a_number(); }
  if (!is_finite(x)) { return x; }
  let is_subnormal = magnitude(x) < 0x800000u;
  let bits = bitcast<i32>(select(x, f32(magnitude(x)), is_subnormal));
  let exponent = (bits - 0x3f3504f3) >> 23u;
  let fraction = bitcast<f32>(bits - (exponent << 23u));
  return f32(exponent - 149 * i32(is_subnormal)) * 0.69314718 + log_one_plus(fraction - 1.0);
})",
    R"(fn power(x: f32, y: f32) -> f32 {
  if (magnitude(y) == 0u || bitcast<u32>(x) == 0x3f800000u) { return 1.0; }
  if (is_nan(x) || is_nan(y)) { return not_a_number(); }
  let is_whole = !is_finite(y) || y == floor(y);
  if (is_whole && abs(y) <= 64.0) {
    var result = 1.0;
    var square = x;
    for (var bits = u32(abs(y)); bits != 0u; bits >>= 1u) {
      if ((bits & 1u) != 0u) { result *= square; }
      square *= square;
    }
    return select(result, quotient(1.0, result), y < 0.0);
  }
  if (!is_whole && x < 0.0 && is_finite(x)) { return not_a_number(); }
  let is_odd = is_whole && abs(y) < 0x1p24f && (u32(abs(y)) & 1u) != 0u;
  var size = select(exponential(y * logarithm(abs(x))), 1.0, abs(x) == 1.0);
  if (y == 0.5) { size = root(abs(x)); }
  return with_sign(size, select(0u, sign_bit(x), is_odd));
})",
    R"(fn logistic(x: f32) -> f32 {
  let e = exponential(-abs(x));
  return select(1.0, e, x < 0.0) / (1.0 + e);
})",
    R"(fn hyperbolic_tangent(x: f32) -> f32 {
  let e = exp_minus_one(-2.0 * abs(x));
  return with_sign(abs(e) / (2.0 + e), sign_bit(x));
})",
    "fn softplus(x: f32) -> f32 { return max(x, 0.0) + log_one_plus(exponential(-abs(x))); }",
    // For x >= 0, with a relative error of 1.2e-7: the Chebyshev fit of Press et al. (1992).
    R"(fn erfc(x: f32) -> f32 {
  let t = 1.0 / (1.0 + 0.5 * x);
  let tail = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
  let fit = 1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * tail)));
  return t * exponential(t * fit - 1.26551223 - x * x);
})",
    R"(fn error_function(x: f32) -> f32 {
  let t = x * x;
  let tail = 1.0 / 42 - t * (1.0 / 216 - t * (1.0 / 1320 - t / 9360));
  let series = 1.12837917 * x * (1.0 - t * (1.0 / 3 - t * (0.1 - t * tail)));
  return keep_nan(x, select(with_sign(1.0 - erfc(abs(x)), sign_bit(x)), series, t < 0.36));
})",
    // The bound keeps minus infinity from being multiplied by 0.
    R"(fn gelu(x: f32) -> f32 {
  let tail = 0.5 * erfc(abs(x) * 0.70710678);
  return keep_nan(x, max(x, -20.0) * select(1.0 - tail, tail, x < 0.0));
})",
    // sin(x + quarters * pi / 2) for x >= 0. The argument is reduced in integers, after Payne and
    // Hanek (1983), because a compiler may reorder the floating-point steps of other methods.
    R"(fn shifted_sine(x: f32, quarters: u32) -> f32 {
  if (!is_finite(x)) { return not_a_number(); }
  var quadrant = quarters;
  var r = x;
  if (x > 0.785) {
    var inverse_of_two_pi = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u,
                                  0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
    let first = (magnitude(x) >> 23u) - 118u;
    let at = first >> 5u;
    let upper = vec2u(inverse_of_two_pi[at + 1u], inverse_of_two_pi[at]);
    let lower = vec2u(inverse_of_two_pi[at + 2u], upper.x);
    let shift = vec2u(first & 31u);
    let window = (upper << shift) | ((lower >> vec2u(1u)) >> (31u - shift));
    var turns = multiply_64(window, vec2u((magnitude(x) & 0x7fffffu) | 0x800000u, 0u));
    let nearest = (turns.y + 0x20000000u) >> 30u;
    turns.y -= nearest << 30u;
    quadrant += nearest;
    r = to_float(turns) * (6.283185307 * 0x1p-64);
  }
  let t = r * r;
  let odd = r - r * t * (1.0 / 6 - t * (1.0 / 120 - t * (1.0 / 5040 - t / 362880)));
  let even = 1.0 - t * (0.5 - t * (1.0 / 24 - t * (1.0 / 720 - t * (1.0 / 40320 - t / 3628800))));
  return with_sign(select(odd, even, (quadrant & 1u) != 0u), (quadrant & 2u) << 30u);
})",
};

/// `$0` is the argument, and `$1` and `$2` are alpha and beta.
std::string_view formula_of(Activation::Kind kind) {
  using enum Activation::Kind;
  switch (kind) {
    case None:
      break;
    case Clip:
      return "clip($0, $1, $2)";
    case LeakyRelu:
      return "select($0, $1 * $0, $0 < 0.0)";
    case HardSigmoid:
      return "clip($1 * $0 + $2, 0.0, 1.0)";
    case HardSwish:
      return "$0 * clip($0 * (1.0 / 6) + 0.5, 0.0, 1.0)";
    case Sigmoid:
      return "logistic($0)";
    case Swish:
      return "$0 * logistic($1 * $0)";
    case Tanh:
      return "hyperbolic_tangent($0)";
    case Gelu:
      return "gelu($0)";
    case GeluTanh:
      return "$0 * logistic(1.59576912 * ($0 + 0.044715 * $0 * $0 * $0))";
    case Erf:
      return "error_function($0)";
    case Exp:
      return "exponential($0)";
    case Sqrt:
      return "root($0)";
    case Reciprocal:
      return "quotient(1.0, $0)";
    case Neg:
      return "with_sign($0, 0x80000000u)";
    case Abs:
      return "abs($0)";
    case Square:
      return "$0 * $0";
    case Elu:
      return "select($0, $1 * exp_minus_one($0), $0 < 0.0)";
    case Softplus:
      return "softplus($0)";
    case Mish:
      return "$0 * hyperbolic_tangent(softplus($0))";
    case Log:
      return "logarithm($0)";
    case Sin:
      return "with_sign(shifted_sine(abs($0), 0u), sign_bit($0))";
    case Cos:
      return "shifted_sine(abs($0), 1u)";
  }
  return "$0";
}

}  // namespace

void add_library_functions(std::string& wgsl) {
  std::for_each(std::rbegin(kFunctions), std::rend(kFunctions), [&](std::string_view function) {
    const std::string_view call = function.substr(3, function.find('(') - 2);
    if (wgsl.find(call) != std::string::npos) wgsl.append(function) += '\n';
  });
}

std::string activated(Kernel& kernel, const Activation& activation, std::string_view x) {
  return fill(formula_of(activation.kind),
              {x, kernel.real(activation.alpha), kernel.real(activation.beta)});
}

std::string combined(BinaryOp op, std::string_view a, std::string_view b) {
  // Indexed by BinaryOp.
  constexpr std::string_view kFormulas[] = {"$0 + $1",
                                            "$0 - $1",
                                            "$0 * $1",
                                            "quotient($0, $1)",
                                            "smaller($0, $1)",
                                            "larger($0, $1)",
                                            "select($0, $0 * $1, $0 < 0.0)"};
  return fill(kFormulas[static_cast<size_t>(op)], {a, b});
}

}  // namespace ferrule::webgpu
