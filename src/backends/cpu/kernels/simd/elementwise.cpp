// Activations and binary operators.
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

template <class Function>
__attribute__((flatten)) void map_row(const float* x, float* y, int64_t count,
                                      const Function function) {
  // Several vectors are processed at once, so that the long dependency chains of their polynomials
  // overlap.
  constexpr int kAtOnce = 4;
  int64_t at = 0;
  for (; at + kAtOnce * kLanes <= count; at += kAtOnce * kLanes) {
    Vector results[kAtOnce];
    FERRULE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) results[i] = function(load(x + at + i * kLanes));
    FERRULE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) store(results[i], y + at + i * kLanes);
  }
  for_each_vector(count, [&](auto part) { part.write(function(part.read(x)), y); }, at);
}

template <class Function>
__attribute__((flatten)) void zip_rows(const BinaryOperand a, const BinaryOperand b, float* y,
                                       int64_t rows, int64_t columns, const Function function) {
  for (int64_t row = 0; row < rows; ++row, y += columns) {
    const float* left = a.data + row * a.row_step;
    const float* right = b.data + row * b.row_step;
    if (b.repeats) {
      const Vector one = splat(*right);
      for_each_vector(columns, [&](auto part) { part.write(function(part.read(left), one), y); });
    } else if (a.repeats) {
      const Vector one = splat(*left);
      for_each_vector(columns, [&](auto part) { part.write(function(one, part.read(right)), y); });
    } else {
      for_each_vector(
          columns, [&](auto part) { part.write(function(part.read(left), part.read(right)), y); });
    }
  }
}

FERRULE_INLINE Vector leak(Vector x, Vector slope) {
  return hn::IfThenElse(x < zero(), x * slope, x);
}

}  // namespace

void activate(const Activation& activation, const float* x, float* y, int64_t count) {
  activate_rows(activation, x, y, count, 1, 0);
}

// Not inlined, or each kernel with an epilogue would get a copy of every function.
__attribute__((noinline)) void activate_rows(const Activation& activation, const float* x, float* y,
                                             int64_t count, int64_t rows, int64_t stride) {
  if (stride == count) {
    count *= rows;
    rows = 1;
  }
  using Kind = Activation::Kind;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto apply = [&](const auto& function) {
    for (int64_t r = 0; r < rows; ++r) map_row(x + r * stride, y + r * stride, count, function);
  };
  switch (activation.kind) {
    case Kind::None:
      return apply([](Vector v) { return v; });
    case Kind::Clip:
      return apply([=](Vector v) { return clip(v, alpha, beta); });
    case Kind::LeakyRelu:
      return apply([=](Vector v) { return leak(v, splat(alpha)); });
    case Kind::HardSigmoid:
      return apply([=](Vector v) { return clip(hn::MulAdd(v, splat(alpha), splat(beta)), 0, 1); });
    case Kind::HardSwish:
      return apply(
          [](Vector v) { return v * clip(hn::MulAdd(v, splat(1.0F / 6), splat(0.5F)), 0, 1); });
    case Kind::Sigmoid:
      return apply([](Vector v) { return sigmoid(v); });
    case Kind::Swish:
      return apply([=](Vector v) { return v / one_plus_exp2(v * splat(-kLog2E * alpha)); });
    case Kind::Tanh:
      return apply([](Vector v) { return hyperbolic_tangent(v); });
    case Kind::Gelu:
      return apply([](Vector v) { return gelu(v); });
    case Kind::GeluTanh:
      return apply([](Vector v) { return gelu_tanh(v); });
    case Kind::Erf:
      return apply([](Vector v) { return error_function(v); });
    case Kind::Exp:
      return apply([](Vector v) { return exponential(v); });
    case Kind::Sqrt:
      return apply([](Vector v) { return hn::Sqrt(v); });
    case Kind::Reciprocal:
      return apply([](Vector v) { return splat(1) / v; });
    case Kind::Neg:
      return apply([](Vector v) { return hn::Neg(v); });
    case Kind::Abs:
      return apply([](Vector v) { return hn::Abs(v); });
    case Kind::Square:
      return apply([](Vector v) { return v * v; });
    case Kind::Elu:
      return apply([=](Vector v) {
        return hn::IfThenElse(v < zero(), exp_minus_one(at_most(v, zero())) * splat(alpha), v);
      });
    case Kind::Softplus:
      return apply([](Vector v) { return softplus(v); });
    case Kind::Mish:
      return apply([](Vector v) { return mish(v); });
    case Kind::Log:
      return apply([](Vector v) { return logarithm(v); });
    case Kind::Sin:
      return apply([](Vector v) { return sinusoid<false>(v); });
    case Kind::Cos:
      return apply([](Vector v) { return sinusoid<true>(v); });
  }
}

void scale_rows(float* x, int64_t rows, int64_t step, int64_t count, const float* factors) {
  for (int64_t row = 0; row < rows; ++row, x += step) {
    const Vector factor = splat(factors[row]);
    for_each_vector(count, [&](auto part) { part.write(part.read(x) * factor, x); });
  }
}

void binary(BinaryOp op, const BinaryOperand& a, const BinaryOperand& b, float* y, int64_t rows,
            int64_t columns) {
  const auto apply = [&](const auto& function) { zip_rows(a, b, y, rows, columns, function); };
  switch (op) {
    case BinaryOp::Add:
      return apply([](Vector u, Vector v) { return u + v; });
    case BinaryOp::Sub:
      return apply([](Vector u, Vector v) { return u - v; });
    case BinaryOp::Mul:
      return apply([](Vector u, Vector v) { return u * v; });
    case BinaryOp::Div:
      return apply([](Vector u, Vector v) { return u / v; });
    case BinaryOp::Min:
      return apply([](Vector u, Vector v) { return nan_min(u, v); });
    case BinaryOp::Max:
      return apply([](Vector u, Vector v) { return nan_max(u, v); });
    case BinaryOp::PRelu:
      return apply([](Vector u, Vector v) { return leak(u, v); });
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
