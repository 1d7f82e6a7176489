#pragma once

#include <cstdint>

namespace ferrule {

/// A unary elementwise function, described as data so that a kernel can fuse it into its epilogue,
/// while the results are still in cache. Each kind is the ONNX operator of the same name.
struct Activation {
  enum class Kind : uint8_t {
    None,
    Clip,  ///< To [alpha, beta]; Relu is one.
    LeakyRelu,
    HardSigmoid,
    HardSwish,
    Sigmoid,
    Swish,
    Tanh,
    Gelu,
    GeluTanh,
    Erf,
    Exp,
    Sqrt,
    Reciprocal,
    Neg,
    Abs,
    Square,
    Elu,
    Softplus,
    Mish,
    Log,
    Sin,
    Cos,
  };

  Kind kind = Kind::None;
  float alpha = 0;
  float beta = 0;
};

/// A binary elementwise function, described as data. Each is the ONNX operator of the same name.
enum class BinaryOp : uint8_t { Add, Sub, Mul, Div, Min, Max, PRelu };

}  // namespace ferrule
