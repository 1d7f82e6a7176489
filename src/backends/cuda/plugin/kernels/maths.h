// Functions of packs of floats. Each propagates NaN.
#pragma once

#include "backends/cuda/plugin/kernels/elements.h"

namespace ferrule::cuda {

FERRULE_DEVICE float larger(float a, float b) { return a > b || a != a ? a : b; }
FERRULE_DEVICE float smaller(float a, float b) { return a < b || a != a ? a : b; }
FERRULE_DEVICE float clamped(float x, float low, float high) {
  return smaller(larger(x, low), high);
}
FERRULE_DEVICE float logistic(float x) { return 1 / (1 + expf(-x)); }
FERRULE_DEVICE float softplus(float x) { return larger(x, 0) + log1pf(expf(-fabsf(x))); }

template <int kWidth>
FERRULE_DEVICE Floats<kWidth> activated(const Activation& activation, Floats<kWidth> values) {
  using Kind = Activation::Kind;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto each = [&](const auto& function) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values.at[i] = function(values.at[i]);
    return values;
  };
  switch (activation.kind) {
    case Kind::None:
      break;
    case Kind::Clip:
      return each([=](float x) { return clamped(x, alpha, beta); });
    case Kind::LeakyRelu:
      return each([=](float x) { return x < 0 ? alpha * x : x; });
    case Kind::HardSigmoid:
      return each([=](float x) { return clamped(alpha * x + beta, 0, 1); });
    case Kind::HardSwish:
      return each([](float x) { return x * clamped(x * (1.0F / 6) + 0.5F, 0, 1); });
    case Kind::Sigmoid:
      return each([](float x) { return logistic(x); });
    case Kind::Swish:
      return each([=](float x) { return x * logistic(alpha * x); });
    case Kind::Tanh:
      return each([](float x) { return tanhf(x); });
    case Kind::Gelu:
      // The bound keeps minus infinity from being multiplied by 0.
      return each([](float x) { return larger(x, -20) * 0.5F * (1 + erff(x * 0.707106781F)); });
    case Kind::GeluTanh:
      return each([](float x) { return x * logistic(1.59576912F * (x + 0.044715F * x * x * x)); });
    case Kind::Erf:
      return each([](float x) { return erff(x); });
    case Kind::Exp:
      return each([](float x) { return expf(x); });
    case Kind::Sqrt:
      return each([](float x) { return sqrtf(x); });
    case Kind::Reciprocal:
      return each([](float x) { return 1 / x; });
    case Kind::Neg:
      return each([](float x) { return -x; });
    case Kind::Abs:
      return each([](float x) { return fabsf(x); });
    case Kind::Square:
      return each([](float x) { return x * x; });
    case Kind::Elu:
      return each([=](float x) { return x < 0 ? alpha * expm1f(x) : x; });
    case Kind::Softplus:
      return each([](float x) { return softplus(x); });
    case Kind::Mish:
      return each([](float x) { return x * tanhf(softplus(x)); });
    case Kind::Log:
      return each([](float x) { return logf(x); });
    case Kind::Sin:
      return each([](float x) { return sinf(x); });
    case Kind::Cos:
      return each([](float x) { return cosf(x); });
  }
  return values;
}

template <int kWidth>
FERRULE_DEVICE Floats<kWidth> combined(BinaryOp op, Floats<kWidth> a, const Floats<kWidth>& b) {
  const auto each = [&](const auto& function) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) a.at[i] = function(a.at[i], b.at[i]);
    return a;
  };
  switch (op) {
    case BinaryOp::Add:
      return each([](float u, float v) { return u + v; });
    case BinaryOp::Sub:
      return each([](float u, float v) { return u - v; });
    case BinaryOp::Mul:
      return each([](float u, float v) { return u * v; });
    case BinaryOp::Div:
      return each([](float u, float v) { return u / v; });
    case BinaryOp::Min:
      return each([](float u, float v) { return smaller(u, v); });
    case BinaryOp::Max:
      return each([](float u, float v) { return larger(u, v); });
    case BinaryOp::PRelu:
      return each([](float u, float v) { return u < 0 ? u * v : u; });
  }
  return a;
}

FERRULE_DEVICE float combined(BinaryOp op, float a, float b) {
  return combined(op, Floats<1>{a}, Floats<1>{b}).at[0];
}

/// Combines one value from each lane, and gives every lane the result.
FERRULE_DEVICE float across_warp(BinaryOp op, float value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combined(op, value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

}  // namespace ferrule::cuda
