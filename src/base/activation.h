#pragma once

#include <cstdint>

namespace ferrule {

/// A function of one element, as data, so that a kernel can apply it to results that are still in
/// cache. Each kind is the ONNX operator of its name.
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
  };

  Kind kind = Kind::None;
  float alpha = 0;
  float beta = 0;
};

}  // namespace ferrule
